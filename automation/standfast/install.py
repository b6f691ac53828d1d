"""Installs the programs that are missing. Whatever is on PATH is left to do its job."""

import asyncio
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import filelock

from pulumi_standfast import programs
from pulumi_standfast.errors import StandfastError
from pulumi_standfast.folders import programs_folder

_CONDA_PACKAGES = {"pulumi": ("pulumi-core", "pulumi-sdk-python"), "etcd": ("etcd",)}
# Each package manager, and its commands. HAProxy is not on conda-forge.
_PACKAGE_MANAGERS = {
    "apt-get": (["update"], ["install", "--yes", "--no-install-recommends", "haproxy"]),
    "dnf": (["install", "--assumeyes", "haproxy"],),
    "zypper": (["--non-interactive", "install", "haproxy"],),
    "pacman": (["--sync", "--noconfirm", "haproxy"],),
    "apk": (["add", "haproxy"],),
    "brew": (["install", "haproxy"],),
}


def missing() -> list[str]:
    return [program for program in programs.INSTALLABLE if not programs.find(program)]


def source_of(program: str) -> str:
    if program in _CONDA_PACKAGES:
        return f"from conda-forge, into {programs_folder() / program}"
    return "with the system's package manager"


def install_missing(say: Callable[[str], None]) -> None:
    with filelock.FileLock(programs_folder() / "installing"):
        for program in missing():
            say(f"Installing {program} {source_of(program)}")
            if program in _CONDA_PACKAGES:
                _from_conda_forge(program)
            else:
                _haproxy()


def _from_conda_forge(program: str) -> None:
    import rattler

    packages = _CONDA_PACKAGES[program]

    async def install(prefix: Path, cache: Path) -> None:
        solved = await rattler.solve(
            ["conda-forge"], packages, virtual_packages=rattler.VirtualPackage.detect()
        )
        # They are Go programs. Their dependencies would only put a second Python on PATH.
        records = [record for record in solved if record.name.normalized in packages]
        await rattler.install(records, prefix, cache_dir=cache, show_progress=False)

    # Installed beside its place and then moved, so that an interrupted download is never taken for a program.
    with tempfile.TemporaryDirectory(dir=programs_folder()) as scratch:
        prefix = Path(scratch, program)
        try:
            asyncio.run(install(prefix, Path(scratch, "cache")))
        except Exception as error:  # rattler's errors have no common base.
            raise StandfastError(
                f"{program} could not be installed from conda-forge: {error}\nInstall it yourself, on PATH."
            ) from None
        shutil.rmtree(programs_folder() / program, ignore_errors=True)
        prefix.rename(programs_folder() / program)


def _haproxy() -> None:
    manager = next((name for name in _PACKAGE_MANAGERS if shutil.which(name)), None)
    if manager is None:
        raise StandfastError(f"None of {', '.join(_PACKAGE_MANAGERS)} is here. Install HAProxy yourself.")
    sudo = [] if manager == "brew" or os.geteuid() == 0 else ["sudo"]
    # Only the last command decides: `apt-get update` also fails over a source that has nothing to do with it.
    commands = [[*sudo, manager, *arguments] for arguments in _PACKAGE_MANAGERS[manager]]
    for command in commands if not sudo or shutil.which("sudo") else []:
        subprocess.run(
            command, stdout=sys.__stderr__, env={**os.environ, "DEBIAN_FRONTEND": "noninteractive"}
        )
    if not programs.find("haproxy"):
        raise StandfastError(f"HAProxy could not be installed. Run this yourself: {' '.join(commands[-1])}")
