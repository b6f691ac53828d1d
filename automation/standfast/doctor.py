"""Checks the programs, the stack's credentials, and the way to its nodes."""

import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

from pulumi_standfast import programs
from pulumi_standfast.errors import StandfastError
from pulumi_standfast.model import Frozen
from standfast.fleet import Fleet
from standfast.stack import Stack

_VERSION_FLAGS = {"pulumi": "version", "etcd": "--version", "haproxy": "-v"}


class Check(Frozen):
    name: str
    ok: bool
    detail: str


def examine(folder: Path, stack: str | None) -> list[Check]:
    checks = [_program(program) for program in programs.INSTALLABLE]
    if checks[0].ok and any(folder.glob("Pulumi.y*ml")):
        try:
            checks += _stack(Stack.open(stack, folder, None, "standfast", {}))
        except StandfastError as error:
            checks.append(Check(name="stack", ok=False, detail=str(error)))
    return checks


def _program(program: str) -> Check:
    try:
        path = programs.require(program)
        command = [path, _VERSION_FLAGS[program]]
        said = subprocess.run(command, capture_output=True, text=True, timeout=30, check=True).stdout
    except (StandfastError, OSError, subprocess.SubprocessError) as error:
        return Check(name=program, ok=False, detail=str(error))
    version = re.search(r"\d+\.\d+\.\d+", said)
    return Check(name=program, ok=True, detail=f"{version[0] if version else 'unknown version'} at {path}")


def _stack(stack: Stack) -> Iterator[Check]:
    state = stack.state()
    yield Check(name="stack", ok=True, detail=f"{stack.name} {'opens' if state else 'has not been made yet'}")
    if state is None:
        return
    fleet = Fleet(state, lambda _: None)
    for name, live in fleet.live.items():
        try:
            live.engine.check_credentials(live.observe())
            yield Check(name=f"{name} credentials", ok=True, detail="can change membership")
        except StandfastError as error:
            yield Check(name=f"{name} credentials", ok=False, detail=str(error))
    for cluster in fleet.describe():
        problems = [condition for condition in cluster.conditions if condition.severity != "info"]
        detail = "; ".join(map(str, problems)) or f"{cluster.node_count} nodes and {cluster.endpoint} answer"
        yield Check(name=f"{cluster.name} reachability", ok=not problems, detail=detail)
