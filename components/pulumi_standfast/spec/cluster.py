"""A cluster, as its owner wants it."""

from typing import Annotated

from pydantic import Field, field_validator

from pulumi_standfast.spec.engines import EngineSpec
from pulumi_standfast.spec.etcd import EtcdSpec
from pulumi_standfast.spec.fields import DnsNames, Names, Seconds, Spec, Text, whole_number

MAX_COUNT = 9
MAX_BOOT_SCRIPT = 65_536


class HealthSpec(Spec):
    grace: Seconds = Field(
        60.0, description="How long a node's peers must miss it before the driver replaces it."
    )
    boot_timeout: Seconds = Field(
        600.0, description="How long a new node may take to boot, and again to catch up."
    )


class LoadBalancerSpec(Spec):
    port: Annotated[int, whole_number(1024, 65_535)] | None = Field(
        None, description="The port that clients connect to. Without it, a free one is picked and kept."
    )


class ClusterSpec(Spec):
    engine: EngineSpec = Field(default_factory=EtcdSpec, description="What the nodes run.")
    count: Annotated[int, whole_number(1, MAX_COUNT)] = Field(
        3, description=f"The number of voters, from 1 to {MAX_COUNT}."
    )
    sites: Names = Field(
        (),
        description="The sites over which the nodes are spread. The first holds the `endpoint`. "
        "It may be left out while the stack has one site.",
    )
    boot_script: Text = Field(
        "",
        max_length=MAX_BOOT_SCRIPT,
        description="Shell lines that `sh -e` runs on each new node before the engine starts, "
        f"up to {MAX_BOOT_SCRIPT:,} characters.",
    )
    dns_names: DnsNames = Field(
        (),
        description="More names or IPv4 addresses for the nodes' certificates. Editing it rolls the nodes.",
    )
    clients: Names = Field(
        (), description="Names that each get a client certificate, as a secret output. Not `root`."
    )
    max_surge: Annotated[int, whole_number(1, MAX_COUNT)] | None = Field(
        None, description="The most machines above `count` during a roll. Without it, all boot at once."
    )
    health: HealthSpec = Field(default_factory=HealthSpec, description="When a node is given up.")
    load_balancer: LoadBalancerSpec = Field(
        default_factory=LoadBalancerSpec, description="The load balancer of each site."
    )
    allow_delete: bool = Field(
        False, description="Once applied, lets a later update drop the cluster **and its data**."
    )

    @field_validator("clients")
    @classmethod
    def _keep_root_for_the_driver(cls, clients: tuple[str, ...]) -> tuple[str, ...]:
        if "root" in clients:
            raise ValueError("`root` is Standfast's own user. Choose another name.")
        return clients
