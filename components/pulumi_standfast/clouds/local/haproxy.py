"""Runs HAProxy, and changes its backends without a reload, so that no connection to a staying node breaks."""

import csv
import socket
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from tenacity import Retrying, retry_if_exception, stop_after_delay, wait_fixed

from pulumi_standfast import programs
from pulumi_standfast.clouds.local import ports, processes
from pulumi_standfast.errors import StandfastError
from pulumi_standfast.folders import write_private
from pulumi_standfast.spec.cluster import MAX_COUNT
from pulumi_standfast.workload import Balancer, Machine

# Servers cannot be added to a running HAProxy before 2.5, but a spare one can be given an address.
_SLOTS = 4 * MAX_COUNT
# gRPC clients never hang up by themselves, so there is no use in waiting long.
_DRAIN_SECONDS = 0.3
# For clients that were cut off to send their request again, before leadership moves.
_RECONNECT_SECONDS = 0.2
_CONFIG = "haproxy.cfg"
_SOCKET = "admin.sock"

_TEMPLATE = """\
global
    maxconn 4096
    no strict-limits
    noreuseport
    stats socket unix@{socket} mode 600 level admin
listen nodes
    mode tcp
    bind {address}
    balance roundrobin
    retries 3
    option redispatch 1
    option tcpka
    timeout connect 1s
    timeout client 24d
    timeout server 24d
    timeout check 1s
    {check}
    default-server check {tls}inter 1s downinter 200ms fall 3 rise 1 on-marked-down shutdown-sessions
{servers}
"""


class HAProxy:
    def __init__(self, balancer: Balancer) -> None:
        self._balancer = balancer
        self._folder = Path(balancer.id)
        self._probe = balancer.probe

    def route(self, machines: Sequence[Machine]) -> None:
        config = self._folder / _CONFIG
        if not config.exists() or f"bind {self._balancer.address}\n" not in config.read_text():
            processes.stop(self._folder)
            ports.release(self._folder, keep=self._balancer.port)
        write_private(config, self._config(machines))
        if not processes.running(self._folder):
            processes.start(self._folder, [programs.require("haproxy"), "-db", "-f", _CONFIG])

        slots = self._slots()
        used = {name: slot["addr"] for name, slot in slots.items() if not slot["status"].startswith("MAINT")}
        free = [name for name in slots if name not in used]
        for machine in machines:
            name = next((name for name, address in used.items() if address == machine.address()), None)
            if name is None or slots[name]["status"].startswith(("DRAIN", "DOWN")):
                self._set(
                    name or free.pop(0),
                    f"addr {machine.host} port {machine.ports['client']}",
                    f"check-port {self._check_port(machine)}",
                    "state ready",
                    "health up",
                )
        wanted = {machine.address() for machine in machines}
        self._drain([name for name, address in used.items() if address not in wanted])

    def _drain(self, names: list[str]) -> None:
        for name in names:
            self._set(name, "state drain")
        deadline = time.monotonic() + _DRAIN_SECONDS
        while (busy := any(self._slots()[n]["scur"] != "0" for n in names)) and time.monotonic() < deadline:
            time.sleep(0.02)
        for name in names:
            self._set(name, "state maint")
            self._command(f"shutdown sessions server nodes/{name}")
        if busy:
            time.sleep(_RECONNECT_SECONDS)

    def _config(self, machines: Sequence[Machine]) -> str:
        servers = [f"{machine.address()} port {self._check_port(machine)}" for machine in machines]
        servers += [f"{ports.HOST}:1 port 1 disabled"] * (_SLOTS - len(servers))
        return _TEMPLATE.format(
            socket=_SOCKET,
            address=self._balancer.address,
            # The probe only asks whether to send traffic. Clients verify the node themselves.
            tls="check-ssl verify none " if self._probe and self._probe.tls else "",
            check=f"option httpchk GET {self._probe.path}" if self._probe else "",
            servers="\n".join(f"    server slot{number} {server}" for number, server in enumerate(servers)),
        )

    def _check_port(self, machine: Machine) -> int:
        return machine.ports[self._probe.port if self._probe else "client"]

    def _slots(self) -> dict[str, dict[str, str]]:
        rows = csv.DictReader(self._command("show stat").splitlines())
        return {row["svname"]: row for row in rows if row["svname"].startswith("slot")}

    def _set(self, name: str, *changes: str) -> None:
        self._command(";".join(f"set server nodes/{name} {change}" for change in changes))

    def _command(self, command: str) -> str:
        while_starting = Retrying(
            retry=retry_if_exception(lambda e: isinstance(e, OSError) and processes.running(self._folder)),
            stop=stop_after_delay(10),
            wait=wait_fixed(0.01),
            reraise=True,
        )
        try:
            return while_starting(self._send, command)
        except OSError as error:
            log = processes.log_tail(self._folder, 5)
            raise StandfastError(
                f"HAProxy on {self._balancer.address} does not answer ({error}).\n{log}"
            ) from None

    def _send(self, command: str) -> str:
        # A socket's path may have about 100 bytes, so it is reached through a short link.
        with tempfile.TemporaryDirectory(dir="/tmp") as short, socket.socket(socket.AF_UNIX) as admin:
            link = Path(short, "folder")
            link.symlink_to(self._folder)
            admin.settimeout(5)
            admin.connect(str(link / _SOCKET))
            admin.sendall(f"{command}\n".encode())
            with admin.makefile() as reply:
                return reply.read()
