"""A running cluster, as both the steps of an update and the driver handle it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress

from pulumi_standfast.clouds import controls_for
from pulumi_standfast.clouds.protocol import Controls
from pulumi_standfast.credentials import Credentials
from pulumi_standfast.engines import engine_for
from pulumi_standfast.engines.protocol import Access, NotYetError
from pulumi_standfast.errors import RefusedError
from pulumi_standfast.events import Action, Event
from pulumi_standfast.planning.observation import Observation, Report
from pulumi_standfast.planning.roster import Roster
from pulumi_standfast.workload import Balancer, Inbox, Machine


class LiveCluster:
    def __init__(
        self,
        roster: Roster,
        machines: Mapping[str, Machine],
        balancers: Sequence[Balancer],
        credentials: Credentials,
        emit: Callable[[Event], None],
        clients: Mapping[str, str] | None = None,
    ) -> None:
        self.machines = {node.name: machines[node.name] for node in roster.nodes if node.name in machines}
        self.balancers = balancers
        self.controls = {site: controls_for(spec, roster.uid) for site, spec in roster.sites.items()}
        self._credentials = credentials
        self.notes = dict(roster.notes)
        self._clients = clients or {}
        self._emit = emit
        self.adopt(roster)

    def adopt(self, roster: Roster) -> None:
        self.roster = roster
        access = Access(
            roster,
            self.machines,
            self.balancers,
            self._credentials,
            self._clients,
            self.notes,
            disks=self,
            governed=lambda what: self.did("govern", None, what),
            warn=self._warn,
        )
        self.engine = engine_for(roster.spec.engine.kind)(access)

    def observe(self) -> Observation:
        seen = self.engine.observe()
        pinned = self.roster.identity
        reports = {
            name: Report(fault="impostor") if pinned and report.identity not in (None, pinned) else report
            for name, report in seen.reports.items()
        }
        # The cloud is asked second: a node that has answered has made its data by then.
        states = {name: self._controls(name).state(machine) for name, machine in self.machines.items()}
        return seen.but(reports=reports, machines=states)

    def check_identity(self, seen: Observation, given_up: Iterable[str] = ()) -> None:
        """Stop if another cluster answers at a node's address, unless that node has been given up."""
        excused = {*given_up, *(node.name for node in self.roster.nodes if node.given_up)}
        for name, report in seen.reports.items():
            if report.fault == "impostor" and name not in excused:
                raise RefusedError(
                    f"identity mismatch: what answers at {self.machines[name].address()} is not {name} of "
                    f"this cluster, so nothing is changed. Stop it; or, if {name} is lost, run "
                    f"`standfast replace {name}`."
                )

    def revivable(self, seen: Observation) -> list[str]:
        """The nodes that stopped with their data whole, and may be members."""
        return [
            node.name
            for node in self.roster.nodes
            if (state := seen.machine(node.name)).phase == "stopped"
            and not (node.retired or state.data_missing)
            and not (seen.quorum and (node.given_up or (state.has_inbox and not seen.member(node.name))))
            and (state.has_inbox or not node.given_up)
            and (seen.traits.restartable or not state.has_inbox)
        ]

    def revive(self, seen: Observation) -> list[str]:
        names = self.revivable(seen)
        for name in names:
            self._controls(name).start(self.machines[name])
            self.did("restart", name, "it had stopped, and its disk is whole")
        return names

    def route(self, names: Iterable[str]) -> None:
        """Have each load balancer send clients to those of the nodes that are on its site."""
        machines = [self.machines[name] for name in names]
        for balancer in self.balancers:
            self.controls[balancer.site].route(balancer, [m for m in machines if m.site == balancer.site])

    def tidy(self, seen: Observation) -> None:
        """What is not tidied now does no harm, and the next run tries again."""
        with suppress(NotYetError):
            for name in self.engine.tidy(seen) if seen.quorum else []:
                self.did("clean_up", name, "its machine is gone, so its record is deleted")

    def serves(self) -> bool:
        in_use = {node.site for node in self.roster.staying}
        return all(self.engine.serves(balancer) for balancer in self.balancers if balancer.site in in_use)

    def logs(self, name: str, lines: int) -> str:
        return self._controls(name).logs(self.machines[name], lines)

    def did(self, action: Action, node: str | None, reason: str) -> None:
        self._emit(Event(kind="step", cluster=self.roster.cluster, node=node, action=action, message=reason))

    def doing(self, node: str | None, message: str) -> None:
        self._emit(Event(kind="progress", cluster=self.roster.cluster, node=node, message=message))

    def deliver(self, node: str, inbox: Inbox) -> None:
        self._controls(node).deliver(self.machines[node], inbox)

    def read(self, node: str, path: str) -> bytes | None:
        return self._controls(node).read(self.machines[node], path)

    def write(self, node: str, path: str, content: bytes) -> None:
        self._controls(node).write(self.machines[node], path, content)

    def files(self, node: str, folder: str) -> list[str]:
        return self._controls(node).files(self.machines[node], folder)

    def discard(self, node: str) -> None:
        self._controls(node).discard(node)

    def _warn(self, message: str) -> None:
        self._emit(Event(kind="warning", cluster=self.roster.cluster, message=message))

    def _controls(self, name: str) -> Controls:
        return self.controls[self.roster.node(name).site]
