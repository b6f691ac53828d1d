"""Ports of 127.0.0.1, reserved across all of a user's projects.

A stopped node does not hold its ports, but needs them back. So a reservation is a symbolic link, named for
the port, to the folder that has it: making one is atomic.
"""

import random
import socket
from contextlib import suppress
from pathlib import Path

from pulumi_standfast.errors import StandfastError
from pulumi_standfast.folders import home

HOST = "127.0.0.1"
# Below the ports that Linux and macOS give to outgoing connections.
_RANGE = range(20_000, 32_768)


def reserve(folder: Path, port: int) -> bool:
    link = _reservations() / str(port)
    try:
        link.symlink_to(folder)
    except FileExistsError:
        if link.resolve() != folder.resolve():
            return False
    with socket.socket() as trial:
        trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            trial.bind((HOST, port))
        except OSError:
            link.unlink()
            return False
    return True


def reserve_any(folder: Path, count: int) -> list[int]:
    reserved = []
    for port in random.sample(_RANGE, len(_RANGE)):
        if reserve(folder, port):
            reserved.append(port)
        if len(reserved) == count:
            return reserved
    raise StandfastError(f"No port from {_RANGE.start} to {_RANGE.stop - 1} is free on {HOST}. Free some.")


def release(folder: Path, keep: int | None = None) -> None:
    """Give up the ports of this folder, and of the folders in it."""
    for link in _reservations().iterdir():
        with suppress(FileNotFoundError):
            if link.name != str(keep) and link.readlink().is_relative_to(folder):
                link.unlink()


def _reservations() -> Path:
    folder = home() / "ports"
    folder.mkdir(parents=True, exist_ok=True)
    return folder
