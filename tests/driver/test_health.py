"""Unreachable is not dead."""

import pytest

from pulumi_standfast.planning import moves
from pulumi_standfast.planning.observation import Report
from pulumi_standfast.planning.roster import Departure
from pulumi_standfast.workload import MachineState
from standfast.health import examine
from tests.support.simulation import World


def situation(report=None, machine=None, **member):
    """main-2 as described, beside two healthy nodes."""
    world = World.founded()
    seen = world.observe()
    return world.history.present(), seen.but(
        members=tuple(m.but(up=False, **member) if m.node == "main-2" else m for m in seen.members),
        reports=seen.reports | {"main-2": report or Report()},
        machines=seen.machines | {"main-2": machine or seen.machines["main-2"]},
    )


@pytest.mark.parametrize(
    ("described", "health", "kind"),
    [
        ({}, "suspect", "node_unreachable"),
        ({"missed": True}, "suspect", "node_down"),
        ({"missed": True, "report": Report(fault="expired")}, "suspect", "certificate_expired"),
        ({"report": Report(answered=True)}, "suspect", "node_not_serving"),
        ({"machine": MachineState(phase="stopped", has_inbox=True)}, "suspect", "node_stopped"),
        ({"machine": MachineState(phase="gone")}, "needs_replacement", "node_lost"),
        ({"machine": MachineState(phase="running", data_missing=True)}, "needs_replacement", "node_lost"),
    ],
)
def test_finding(described, health, kind):
    roster, seen = situation(**described)
    finding = examine(roster.node("main-2"), seen)
    assert (finding.health, finding.type, finding.missed) == (health, kind, kind == "node_down")


@pytest.mark.parametrize(("missed", "move"), [(True, moves.Remove("main-2")), (False, None)])
def test_a_leaving_node_is_evicted_early_only_if_its_peers_miss_it_too(missed, move):
    roster, seen = situation(missed=missed)
    nodes = [n.but(leaving=Departure(reason="")) if n.name == "main-2" else n for n in roster.nodes]
    assert moves.next_admission(roster.but(nodes=tuple(nodes)), seen) == move
