from pulumi_standfast.engines.etcd.engine import Etcd
from pulumi_standfast.engines.protocol import Engine

ENGINE: type[Engine] = Etcd
