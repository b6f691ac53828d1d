"""Finds the programs that Standfast runs on this machine."""

import os
import shutil
from pathlib import Path

from pulumi_standfast.errors import MissingProgramError
from pulumi_standfast.folders import programs_folder

INSTALLABLE = ("pulumi", "etcd", "haproxy")


def search_path() -> str:
    """PATH wins. Then come the programs that Standfast installed, and where packages put HAProxy."""
    installed = [str(programs_folder() / name / "bin") for name in ("pulumi", "etcd")]
    return os.pathsep.join([*os.get_exec_path(), *installed, "/usr/local/sbin", "/usr/sbin"])


def find(program: str) -> str | None:
    return shutil.which(program, path=search_path())


def require(program: str) -> str:
    if path := find(program):
        return path
    raise MissingProgramError(
        f"{program} is not installed. Run `standfast doctor --fix`, or put it on PATH yourself."
    )


def folders_missing_from_path() -> list[str]:
    """What a shell needs added to PATH to run the programs that Standfast installed."""
    found = [find(program) for program in ("pulumi", "etcdctl") if not shutil.which(program)]
    return [str(Path(path).parent) for path in found if path]
