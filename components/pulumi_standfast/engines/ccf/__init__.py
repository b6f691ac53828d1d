from pulumi_standfast.engines.ccf.engine import Ccf
from pulumi_standfast.engines.protocol import Engine

ENGINE: type[Engine] = Ccf
