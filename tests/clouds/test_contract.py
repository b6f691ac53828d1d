"""What every cloud must do, with a workload that is no engine: a web server that says its own name."""

import socket
import sys

import httpx
import pulumi
import pytest
from pulumi import automation as auto

from pulumi_standfast.clouds import controls_for, site_for
from pulumi_standfast.clouds.protocol import Order
from pulumi_standfast.spec.cluster import LoadBalancerSpec
from pulumi_standfast.spec.sites import LocalSiteSpec
from pulumi_standfast.workload import Balancer, Inbox, Machine, Probe, Workload
from standfast.stack import Stack
from tests.support.project import wait_for

WORKLOAD = Workload(
    program=sys.executable,
    arguments=("-u", "-m", "http.server", "--directory", "inbox", "--bind"),
    boot_script="echo booted; env > environment",
    probe=Probe(port="client", path="/name"),
)


@pytest.mark.parametrize("spec", [LocalSiteSpec()], ids=lambda spec: spec.cloud)
def test_machines_boot_wait_serve_behind_the_balancer_and_go(backend, spec):
    def program():
        site, opts = site_for("site", spec), pulumi.ResourceOptions()
        for name in ("web-1", "web-2"):
            machine = site.machine(Order(name, "web-uid", WORKLOAD, exists=False), None, opts)
            pulumi.export(name, machine.apply(Machine.dump))
        balancer = site.balancer(Order("web", "web-uid", WORKLOAD, exists=False), LoadBalancerSpec(), opts)
        pulumi.export("web", balancer.apply(Balancer.dump))

    stack = Stack.open("dev", None, program, "contract", {})
    stack.initialize()
    stack.up()
    outputs = {name: output.value for name, output in auto.Stack.outputs(stack).items()}
    balancer = Balancer.load(outputs["web"])
    one, two = machines = [Machine.load(outputs[name]) for name in ("web-1", "web-2")]
    controls = controls_for(spec, "web-uid")

    def answer():
        try:
            return httpx.get(f"http://{balancer.address}/name", trust_env=False).text
        except httpx.TransportError:
            return None

    assert controls.names() == ["web-1", "web-2"]
    assert controls_for(spec, "another-uid").names() == []
    for machine in machines:
        wait_for(lambda machine=machine: controls.state(machine).phase == "waiting")
        assert controls.logs(machine, 5) == "booted"
        assert b"PASSPHRASE" not in controls.read(machine, "environment")
        assert controls.read(machine, "inbox/name") is None
        controls.write(machine, "data/chunk", bytes(range(256)))
        assert (controls.files(machine, "data"), controls.files(machine, "none")) == (["chunk"], [])
        assert controls.read(machine, "data/chunk") == bytes(range(256))
        where = (machine.host, str(machine.ports["client"]))
        controls.deliver(machine, Inbox(files={"name": machine.name}, arguments=where))
        wait_for(lambda machine=machine: "Serving HTTP" in controls.logs(machine, 5))
        controls.start(machine)
        assert controls.state(machine).phase == "running"
    assert answer() is None

    controls.route(balancer, [one])
    assert {answer() for _ in range(4)} == {"web-1"}
    with socket.create_connection((balancer.host, balancer.port), timeout=10) as idle:
        wait_for(answer)
        controls.route(balancer, machines)
        assert {answer() for _ in range(4)} == {"web-1", "web-2"}
        # A connection to a node that stays outlives the change. One to a node that leaves is ended.
        idle.setblocking(False)
        with pytest.raises(BlockingIOError):
            idle.recv(1)
        controls.route(balancer, [two])
        idle.settimeout(10)
        assert idle.recv(1) == b""
    assert {answer() for _ in range(4)} == {"web-2"}

    controls.discard("web-1")
    assert (controls.state(one).phase, controls.names()) == ("gone", ["web-2"])
    stack.with_env({}, None).destroy()
    assert (controls.names(), answer()) == ([], None)
