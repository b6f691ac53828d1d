"""What an engine must do, and what it is given to do it with."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from pulumi_standfast.credentials import Credentials
from pulumi_standfast.errors import StandfastError
from pulumi_standfast.planning.observation import Observation
from pulumi_standfast.planning.roster import NodeSpec, Roster
from pulumi_standfast.workload import Balancer, Inbox, Machine, Workload

# The longest that one question to a node may take. A frozen node accepts connections and never answers.
ASK_TIMEOUT = 1.0


class NotYetError(StandfastError):
    """The engine did not make a change, or may not have. Observe again before trying again."""


@dataclass(frozen=True)
class Access:
    roster: Roster
    machines: Mapping[str, Machine]
    balancers: Sequence[Balancer]
    credentials: Credentials
    deliver: Callable[[str, Inbox], None]
    # Reads a file from a node's folder: None if there is none.
    read: Callable[[str, str], str | None]

    def hosts(self, node: str) -> list[str]:
        """Every name under which a client may reach this node."""
        balancers = [balancer.host for balancer in self.balancers]
        return [self.machines[node].host, *balancers, "localhost", *self.roster.node(node).spec.dns_names]


class Engine(Protocol):
    """The methods that change membership check nothing: `planning.moves` has decided that they are safe."""

    def __init__(self, access: Access) -> None: ...

    @staticmethod
    def workload(spec: NodeSpec) -> Workload: ...

    def check_credentials(self) -> None:
        """Raise unless the stack holds what a membership change needs."""

    def observe(self) -> Observation:
        """Ask every node at once, and prove quorum. The caller adds what the cloud says."""

    def found(self, seen: Observation) -> None:
        """Start a new cluster, or go on with a founding that was interrupted."""

    def join(self, node: str, seen: Observation) -> None:
        """Make a waiting node a member without a vote, or go on with that."""

    def promote(self, node: str, seen: Observation) -> None: ...

    def hand_over(self, node: str, successor: str, seen: Observation) -> None: ...

    def remove(self, node: str, seen: Observation) -> None: ...

    def serves(self, balancer: Balancer) -> bool:
        """Whether a request through the load balancer reaches a quorum of this cluster."""

    def client_environment(self, folder: Path) -> dict[str, str]:
        """The variables for the engine's own client. Key files go in `folder`."""
