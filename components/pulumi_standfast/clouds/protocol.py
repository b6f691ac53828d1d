"""What a cloud must give: resources inside a Pulumi program, and controls outside one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import pulumi

from pulumi_standfast.spec.cluster import LoadBalancerSpec
from pulumi_standfast.spec.sites import SiteSpec
from pulumi_standfast.workload import Balancer, Inbox, Machine, MachineState, Workload


@dataclass(frozen=True)
class Order:
    """What is common to everything that a site is asked to make."""

    name: str
    # The uid of the cluster, by which `Controls` finds its machines.
    owner: str
    workload: Workload
    # It is in the state already. To make it again would replace it in place, which a site must refuse.
    exists: bool


@runtime_checkable
class Site(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def spec(self) -> SiteSpec: ...

    def check(self, workload: Workload, field: str) -> None:
        """Raise, before anything is made, if new machines could not run this. `field` names it in errors."""

    def machine(self, order: Order, zone: str | None, opts: pulumi.ResourceOptions) -> pulumi.Output[Machine]:
        """A machine that boots and waits for its inbox. It ignores every later change to the order."""

    def balancer(
        self, order: Order, spec: LoadBalancerSpec, opts: pulumi.ResourceOptions
    ) -> pulumi.Output[Balancer]:
        """A TCP pass-through load balancer with no backends yet."""


class Controls(Protocol):
    """One cluster's machines and load balancer on one site. Each call may safely be repeated."""

    def names(self) -> list[str]:
        """The machines that exist, whether or not a state records them."""

    def state(self, machine: Machine) -> MachineState: ...

    def logs(self, machine: Machine, lines: int) -> str: ...

    def read(self, machine: Machine, path: str) -> bytes | None:
        """A file in the machine's folder. None if it is not there."""

    def write(self, machine: Machine, path: str, content: bytes) -> None: ...

    def files(self, machine: Machine, folder: str) -> list[str]: ...

    def deliver(self, machine: Machine, inbox: Inbox) -> None: ...

    def start(self, machine: Machine) -> None: ...

    def discard(self, name: str) -> None:
        """End a machine and delete its disk."""

    def discard_all(self) -> None:
        """Delete whatever is left of the cluster."""

    def route(self, balancer: Balancer, machines: Sequence[Machine]) -> None:
        """Send clients to these machines alone, and return once all others are drained."""
