"""Nodes fail. docs/testing.md lists the scenarios that the names refer to."""

import json
import time

import pytest

from pulumi_standfast.clouds.local import processes
from standfast import DeferredError
from tests.support.project import steps, wait_for


def test_m1_a_follower_without_its_disk_or_its_machine_is_replaced_under_a_new_name(running):
    with running.writing(unnoticed=True):
        wiped = running.followers()[0]
        running.wipe(wiped)
        assert running.status().failure_tolerance == 0
        before = running.updates()
        assert sorted(steps(running.up())) == [("add", "main-4"), ("remove", wiped)]
        assert running.updates() == before + 1

        gone = running.followers()[0]
        running.lose(gone)
        result = running.up()
        # etcd admits nobody while a voter is dead.
        assert steps(result) == [("remove", gone), ("add", "main-5")]
        assert result.steps[0].reason == "its machine is gone"
    assert not {wiped, gone} & set(running.converged(3))


def test_m2_a_frozen_primary_hangs_nothing_and_is_replaced_after_its_grace(running):
    running.configure(health={"grace": "4s"})
    with running.writing():
        primary = running.status().primary
        running.freeze(primary)
        status = json.loads(running.standfast("status", "--json").stdout)["clusters"][0]
        assert {node["name"]: node["health"] for node in status["nodes"]}[primary] == "suspect"
        result = running.up()
    assert steps(result) == [("remove", primary), ("add", "main-4")]
    assert result.steps[0].reason == "its peers have missed it for 4s"
    running.converged(3)


def test_m3_replacement_is_deferred_while_the_unhealthy_node_is_the_primary(running):
    with running.writing():
        primary, follower = running.status().primary, running.followers()[0]
        running.spoil(primary)
        running.spoil(follower)
        refused = running.standfast("up", "--yes", "--json", code=3)
        assert f"{primary} needs replacement (its disk has lost its data) but is still" in refused.stderr
        assert json.loads(refused.stdout)["steps"][0]["action"] == "defer"
        assert running.machines() == running.members() == ["main-1", "main-2", "main-3"]

        taken = steps(running.driver().replace(primary))
        assert taken[-2:] == [("hand_over", primary), ("remove", primary)]
    assert not {primary, follower} & set(running.converged(3))


def test_m4_without_quorum_membership_is_not_touched(running):
    writer = running.written()
    down = running.followers()
    running.freeze(*down)
    running.configure(count=1)
    refused = running.standfast("up", "--yes", code=3)
    assert "no quorum" in refused.stderr
    assert "The ways out" in refused.stderr
    assert not running.status().quorum
    assert "no quorum" in running.pulumi_up(code="fails").text
    assert running.machines() == ["main-1", "main-2", "main-3"]

    running.thaw(*down)
    running.up(count=3, health={"grace": "30s"})
    assert running.converged(3) == ["main-1", "main-2", "main-3"]
    assert writer.lost() == set()


def test_m5_after_a_reboot_the_cluster_starts_again_from_its_disks(running):
    writer = running.written()
    before = running.status()
    processes.stop(running.home)
    assert [step.action for step in running.driver().plan().steps] == ["restart"] * 3
    assert running.processes() == []

    result = running.up(health={"grace": "30s"})
    assert sorted(steps(result)) == [("restart", f"main-{number}") for number in (1, 2, 3)]
    assert result.cluster("main").endpoint == before.endpoint
    assert running.converged(3) == ["main-1", "main-2", "main-3"]
    assert writer.lost() == set()


def test_m5_a_cluster_that_lost_all_its_data_is_never_founded_anew(project):
    project.up(count=1)
    project.kill("main-1")
    project.wipe("main-1")
    with pytest.raises(DeferredError, match="no quorum"):
        project.up()
    project.configure(count=3)
    assert "no quorum" in project.pulumi_up(code="fails").text
    assert not list(project.home.glob("clusters/*/machines/*/data"))


def test_a_node_that_stops_again_after_one_restart_is_given_up(running):
    with running.writing():
        broken = running.followers()[0]
        running.kill(broken)
        (running.machine(broken) / "data/member/snap/db").write_bytes(b"not a database" * 4096)
        result = running.up(health={"grace": "30s"})
    assert steps(result) == [("restart", broken), ("remove", broken), ("add", "main-4")]
    running.converged(3)


def test_a_node_that_returns_within_its_grace_period_stays(running):
    running.configure(health={"grace": "5m"})
    with running.writing():
        away = running.followers()[0]
        running.freeze(away)
        update = running.start("standfast").until("waiting out its grace period of 300s")
        time.sleep(3)  # Longer than the grace period that was last applied.
        running.thaw(away)
        update.finish()
    assert running.converged(3) == ["main-1", "main-2", "main-3"]


def test_m8_a_member_that_was_removed_by_hand_has_its_machine_deleted(running):
    with running.writing():
        removed = running.followers()[0]
        listed = json.loads(running.etcdctl("member", "list", "-w", "json").stdout)["members"]
        member = next(f"{member['ID']:x}" for member in listed if member["name"] == removed)
        running.change_members("remove", member)
        wait_for(lambda: not running.processes(running.machine(removed)))
        assert running.status().node_count == 2
        running.up()
    assert removed not in running.converged(3)


def test_a_dead_load_balancer_is_started_again(running):
    writer = running.written()
    processes.discard(next(running.home.glob("clusters/*/balancers/here")))
    assert [condition.type for condition in running.status().conditions] == ["load_balancer_down"]
    assert running.up().steps == []
    assert writer.lost() == set()
