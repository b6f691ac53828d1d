"""Moves the votes: observe, make the one move that `planning.moves` picks, and observe again."""

import time
from collections.abc import Callable
from typing import TypeVar

from tenacity import Retrying, retry_if_result, stop_after_delay, wait_fixed

from pulumi_standfast.engines.protocol import NotYetError
from pulumi_standfast.errors import RefusedError, StandfastError
from pulumi_standfast.live import LiveCluster
from pulumi_standfast.planning import moves
from pulumi_standfast.planning.moves import (
    Await,
    Blocked,
    Change,
    HandOver,
    Join,
    Lost,
    Maintain,
    Move,
    Promote,
    Remove,
)
from pulumi_standfast.planning.observation import Observation
from pulumi_standfast.planning.roster import Roster, ordinal_of

T = TypeVar("T")
# Long enough for an election, or for a stopped node's peers to miss it.
PATIENCE = 15.0
# How long an engine may go on refusing a change that is safe.
_ENGINE_PATIENCE = 45.0
_POLL = 0.05
_LOG_LINES = 8


class NodesLostError(StandfastError):
    def __init__(self, live: LiveCluster, nodes: dict[str, str]) -> None:
        self.nodes = nodes
        lines = []
        for name, why in nodes.items():
            log = live.logs(name, _LOG_LINES).splitlines()
            lines += [
                f"{name}: {why}.{' Its log ends:' if log else ''}",
                *(f"    {line[:400]}" for line in log),
            ]
        advice = "No working node was taken away. Mend the cause; the next run cleans up and makes new nodes."
        super().__init__("\n".join([f"{', '.join(nodes)} cannot serve.", *lines, advice]))


class Membership:
    def __init__(self, live: LiveCluster) -> None:
        self._live = live
        self._waiting_since: dict[Move, float] = {}
        self._told: set[tuple[str | None, str]] = set()
        # Every node that was seen to vote, even if the step then failed.
        self.voters: set[str] = set()
        self._leavers: set[str] = set()
        self._handing_over: str | None = None
        self._maintained = False

    def admit(self) -> None:
        """Make every staying node a voter that serves. Found the cluster if it never was."""
        live = self._live
        self._refuse_unrecorded_machines()
        seen = self._observe()
        live.engine.check_credentials(seen)
        live.tidy(seen)
        discarded = moves.never_joined(live.roster, seen)
        # Pulumi deletes nothing in an update that fails, so failed machines would pile up.
        for name in discarded:
            self._discard(name, "it never joined")
        founding_broken = live.roster.identity is None and any(seen.machine(n).has_inbox for n in discarded)
        if founding_broken and (stranded := _begun_founders(live.roster, seen)):
            raise NodesLostError(live, stranded)
        live.revive(self._observe() if discarded else seen)
        if live.roster.identity is None:
            self._drive(self._next_founding)
        self._drive(lambda roster, seen: moves.next_admission(roster, seen) or self._until_maintained())

    def retire(self, recorded_machines: set[str]) -> None:
        """Take the leaving nodes out of the load balancer and the cluster, and see that the rest serves."""
        live = self._live
        live.route(node.name for node in live.roster.staying)
        self._drive(moves.next_retirement)
        for node in live.roster.leaving:
            # Pulumi deletes the machines that it knows. One whose creation was interrupted is ours to delete.
            if node.name not in recorded_machines and node.name in live.controls[node.site].names():
                self._discard(node.name, "no state records its machine")
        wait_until_serving(live)

    def _observe(self) -> Observation:
        live = self._live
        seen = live.observe()
        live.check_identity(seen)
        if live.roster.identity is None and seen.quorum:
            live.adopt(live.roster.but(identity=seen.identity))
        self._report_changes(seen)
        return seen

    def _report_changes(self, seen: Observation) -> None:
        """A step is reported when it is seen: a request that failed may still have taken effect."""
        live = self._live
        if self._handing_over and seen.primary and seen.primary.node != self._handing_over:
            live.did("hand_over", self._handing_over, "it was the primary, and is leaving")
            self._handing_over = None
        for node in live.roster.nodes:
            member = seen.member(node.name)
            if member and member.voter and member.up and node.name not in self.voters:
                self.voters.add(node.name)
                if not node.admitted and not node.leaving:
                    live.did("add", node.name, node.reason)
            if node.leaving and member:
                self._leavers.add(node.name)
            elif node.leaving and seen.quorum and node.name in self._leavers:
                self._leavers.remove(node.name)
                live.did("remove", node.name, node.leaving.reason)

    def _next_founding(self, roster: Roster, seen: Observation) -> Move | None:
        if roster.identity is not None:
            return None
        # The founders of an interrupted run may no longer be wanted, but they must not get a rival.
        earlier = [node.name for node in roster.leaving if seen.machine(node.name).phase == "running"]
        if earlier and not any(seen.machine(node.name).has_inbox for node in roster.staying):
            return Await(tuple(earlier), "founding the cluster")
        obstacle = moves.next_founding(roster, seen)
        if isinstance(obstacle, Lost):
            return Lost(_begun_founders(roster, seen) | obstacle.nodes)
        if obstacle is None:
            self._live.engine.found(seen)
        return obstacle or Await(tuple(node.name for node in roster.staying), "founding the cluster")

    def _until_maintained(self) -> Maintain | None:
        return None if self._maintained else Maintain()

    def _drive(self, decide: Callable[[Roster, Observation], Move | None]) -> None:
        live = self._live
        boot_timeout = live.roster.spec.health.boot_timeout
        while True:
            seen = self._observe()
            match move := decide(live.roster, seen):
                case None:
                    return
                case Lost(nodes):
                    raise NodesLostError(live, nodes)
                case Await(nodes, doing):
                    for node in nodes:
                        self._tell(node, doing)
                    late = [node for node in nodes if self._waited(Await((node,), doing)) > boot_timeout]
                    if late:
                        why = f"it was still {doing} after {boot_timeout:g}s (health.boot_timeout)"
                        raise NodesLostError(live, dict.fromkeys(late, why))
                case Blocked(why):
                    # The wording changes as nodes come and go. The wait is one.
                    if self._waited(Blocked("")) > PATIENCE:
                        raise RefusedError(why)
                case _:
                    if self._attempt(move, seen):
                        self._waiting_since.clear()
                        continue
            if not isinstance(move, Blocked):
                self._waiting_since.pop(Blocked(""), None)
            time.sleep(_POLL)

    def _attempt(self, change: Change, seen: Observation) -> bool:
        try:
            self._make(change, seen)
        except NotYetError as refusal:
            patience = self._live.roster.spec.health.boot_timeout if isinstance(change, Promote) else 0
            if self._waited(change) > max(patience, _ENGINE_PATIENCE):
                raise RefusedError(
                    f"{change.node or 'upkeep'}: {refusal}. Run `standfast up` to go on."
                ) from None
            if not isinstance(change, Promote):
                self._tell(change.node, f"waiting: {refusal}")
            return False
        return True

    def _make(self, change: Change, seen: Observation) -> None:
        live = self._live
        live.engine.prove_quorum(seen)
        match change:
            case Join(node):
                live.engine.join(node, seen)
                self._tell(node, "catching up")
            case Promote(node):
                live.engine.promote(node, seen)
            case HandOver(node, successor):
                self._handing_over = node
                live.engine.hand_over(node, successor, seen)
            case Remove(node):
                member = seen.member(node)
                if member and member.voter and not member.up:
                    # A node that hangs would keep its clients waiting until the health checks gave up.
                    live.route(moves.backends(live.roster, seen))
                live.engine.remove(node, seen)
            case Maintain():
                live.engine.maintain(seen)
                self._maintained = True

    def _refuse_unrecorded_machines(self) -> None:
        roster = self._live.roster
        for controls in self._live.controls.values():
            for name in controls.names():
                if ordinal_of(name) >= roster.next_ordinal:
                    raise RefusedError(
                        f"the machine {name} exists, but the stack's roster has never heard of it. The state "
                        "is out of date: bring back the newest with `pulumi stack import`."
                    )

    def _discard(self, name: str, reason: str) -> None:
        self._live.discard(name)
        self._live.did("clean_up", name, reason)

    def _waited(self, move: Move) -> float:
        return time.monotonic() - self._waiting_since.setdefault(move, time.monotonic())

    def _tell(self, node: str | None, message: str) -> None:
        if (node, message) not in self._told:
            self._told.add((node, message))
            self._live.doing(node, message)


def _begun_founders(roster: Roster, seen: Observation) -> dict[str, str]:
    """Founders that have started wait for each other, so they are lost together."""
    begun = [node.name for node in roster.staying if seen.machine(node.name).has_inbox]
    return dict.fromkeys(begun, "another founder is lost")


def poll(ask: Callable[[], T], unsatisfying: Callable[[T], bool], seconds: float) -> T:
    """The first answer that satisfies, or the last when the time is up."""
    retrying = Retrying(
        retry=retry_if_result(unsatisfying),
        stop=stop_after_delay(seconds),
        wait=wait_fixed(_POLL),
        retry_error_callback=lambda state: state.outcome and state.outcome.result(),
    )
    return retrying(ask)


def wait_until_serving(live: LiveCluster) -> None:
    if not poll(live.serves, lambda serves: not serves, seconds=2 * PATIENCE):
        raise StandfastError(
            f"the load balancer at {live.balancers[0].url} does not serve. See `standfast status`."
        )
