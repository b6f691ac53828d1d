"""Where engines and clouds meet: an engine describes a workload, and a cloud runs it on a machine."""

from typing import Literal

from pulumi_standfast.model import Frozen
from pulumi_standfast.stored import Stored


class Probe(Frozen):
    """The HTTP request by which a load balancer tells whether a node can serve."""

    port: str
    path: str
    tls: bool = False


class Workload(Frozen):
    """What a machine runs. It holds no key. Paths are relative to the machine's own folder."""

    program: str
    # What to tell someone who does not have the program.
    how_to_get: str = ""
    version: str | None = None
    environment: tuple[tuple[str, str], ...] = ()
    arguments: tuple[str, ...] = ()
    # With these the program checks its settings, prints its version and exits.
    trial: tuple[str, ...] = ()
    boot_script: str = ""
    # The engine's own shell lines, run after the boot script. `$program` is the program's path.
    preparation: str = ""
    # Names, to which the cloud gives numbers. The load balancer serves `client`.
    ports: tuple[str, ...] = ("client",)
    probe: Probe | None = None
    # Paths that the program makes. Once it has run, a machine without them has lost its disk.
    data: tuple[str, ...] = ()
    restartable: bool = True


class Inbox(Frozen):
    """What is secret or known only later. The program starts when its first inbox arrives."""

    files: dict[str, str] = {}
    # One line each.
    arguments: tuple[str, ...] = ()


class Machine(Stored):
    name: str
    site: str
    id: str
    host: str
    ports: dict[str, int]

    def address(self, port: str = "client") -> str:
        return f"{self.host}:{self.ports[port]}"

    def url(self, port: str = "client") -> str:
        return f"https://{self.address(port)}"


class Balancer(Stored):
    site: str
    id: str
    host: str
    port: int
    probe: Probe | None

    @property
    def address(self) -> str:
        return f"{self.host}:{self.port}"

    @property
    def url(self) -> str:
        return f"https://{self.address}"


Phase = Literal["booting", "waiting", "running", "stopped", "gone"]


class MachineState(Frozen):
    """What the cloud says of a machine."""

    phase: Phase
    has_inbox: bool = False
    # The program has been started, but its data is not there: not yet, or no longer.
    data_missing: bool = False

    @property
    def off(self) -> bool:
        return self.phase in ("stopped", "gone")
