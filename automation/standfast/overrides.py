"""Edits a stack's config, through Pulumi so that its paths and secrets work as they do there."""

import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pulumi.automation import ConfigValue

from pulumi_standfast.errors import BadInputError, LockedError, StandfastError
from standfast.stack import Stack

Overrides = Mapping[str, Any]


@contextmanager
def drafted(stack: Stack, overrides: Overrides) -> Iterator[Path | None]:
    """An edited copy of the stack's config file, or None if there is nothing to edit."""
    if not overrides:
        yield None
        return
    original = stack.config_file()
    with tempfile.TemporaryDirectory(prefix="standfast-") as folder:
        draft = Path(folder, original.name)
        if original.exists():
            shutil.copyfile(original, draft)
        _edit(stack, overrides, draft)
        yield draft


@contextmanager
def applied(stack: Stack, overrides: Overrides) -> Iterator[None]:
    """Edit the stack's config, and put it back if the edit is never acted on."""
    if not overrides:
        yield
        return
    path = stack.config_file()
    before = path.read_bytes() if path.exists() else None
    with drafted(stack, overrides) as draft:
        if draft and draft.exists():
            _replace(path, draft.read_bytes())
    try:
        yield
    except (BadInputError, LockedError):
        if before is None:
            path.unlink(missing_ok=True)
        else:
            _replace(path, before)
        raise


def _replace(path: Path, content: bytes) -> None:
    # The file holds the salt of the stack's secrets, so a kill must not leave half of it.
    target = path.resolve()
    draft = target.with_name(f".{target.name}.new")
    draft.write_bytes(content)
    draft.replace(target)


def _edit(stack: Stack, overrides: Overrides, file: Path) -> None:
    where = ("--path", f"--config-file={file}")
    try:
        if emptied := [
            path for path, value in overrides.items() if isinstance(value, dict | list | tuple | None)
        ]:
            stack.run("config", "rm-all", *where, "--", *emptied)
        leaves = [leaf for path, value in overrides.items() for leaf in _leaves(path, value)]
        if plain := [f"--plaintext={path}={leaf.value}" for path, leaf in leaves if not leaf.secret]:
            stack.run("config", "set-all", *where, *plain)
    except StandfastError as error:
        raise BadInputError(f"{', '.join(overrides)}: cannot be set: {error}") from None
    for path, leaf in leaves:
        if leaf.secret:
            _set_secret(stack, path, leaf.value, where)


def _leaves(path: str, value: Any) -> Iterator[tuple[str, ConfigValue]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _leaves(f"{path}[{json.dumps(str(key))}]", item)
    elif isinstance(value, list | tuple):
        for index, item in enumerate(value):
            yield from _leaves(f"{path}[{index}]", item)
    elif isinstance(value, ConfigValue):
        yield path, value
    elif isinstance(value, float):
        raise BadInputError(f"{value!r} is a float. Give a whole number, or text.")
    elif value is not None:
        yield path, ConfigValue(json.dumps(value) if isinstance(value, bool) else str(value))


def _set_secret(stack: Stack, path: str, value: str, where: tuple[str, ...]) -> None:
    # On standard input: the Automation API would put it on a command line, which any user can read.
    workspace = stack.workspace
    home = {"PULUMI_HOME": workspace.pulumi_home} if workspace.pulumi_home else {}
    done = subprocess.run(
        [
            workspace.pulumi_command.command,
            "config",
            "set",
            "--secret",
            f"--stack={stack.name}",
            *where,
            "--",
            path,
        ],
        input=value,
        cwd=stack.folder,
        env={**os.environ, **home, **workspace.env_vars},
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise BadInputError(f"{path}: cannot be set: {done.stderr.strip()}")
