"""Writes a new Pulumi project from a template."""

import json
import os
import secrets
import string
from importlib import metadata, resources
from pathlib import Path

from pulumi_standfast import programs
from pulumi_standfast.errors import BadInputError
from pulumi_standfast.folders import write_private
from pulumi_standfast.spec.ccf import DEFAULT_BINARY, HOW_TO_GET_CCF
from pulumi_standfast.spec.fields import suggest
from standfast.stack import DEFAULT_STACK, PASSPHRASE_FILE, PRIVATE_FOLDER, Stack

_TEMPLATES = resources.files("standfast") / "templates"
_PROJECT = f"""\
name: standfast
runtime: python
backend:
  # Without `metadata=skip`, a killed update can leave a side file empty, and the state unreadable.
  url: file://./{PRIVATE_FOLDER}/state?metadata=skip
"""
_PROGRAM = """\
from pulumi_standfast import from_config

from_config()
"""


def templates() -> list[str]:
    return sorted(entry.name.removesuffix(".yaml") for entry in _TEMPLATES.iterdir())


def files_for(folder: Path, template: str, stack: str | None) -> dict[str, str]:
    """The files to write. A file that is there already must be the same, as after an interrupted `init`."""
    if template not in templates():
        raise BadInputError(f"There is no template `{template}`. {suggest(template, templates())}")
    files = {
        "Pulumi.yaml": _PROJECT,
        "__main__.py": _PROGRAM,
        f"Pulumi.{stack or DEFAULT_STACK}.yaml": _config(template),
        "requirements.txt": f"standfast{'[ccf]' if template == 'ccf' else ''} @ {_origin()}\n",
    }
    for name, text in files.items():
        if (folder / name).exists() and (folder / name).read_bytes() != text.encode():
            raise BadInputError(f"{folder / name} is there already. Run `standfast init` in an empty folder.")
    return files


def initialize(folder: Path, files: dict[str, str], stack: str | None) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    # The state holds the cluster's keys, and the passphrase opens them.
    write_private(folder / PRIVATE_FOLDER / ".gitignore", "*\n")
    (folder / PRIVATE_FOLDER / "state").mkdir(exist_ok=True)
    if not (folder / PASSPHRASE_FILE).exists():
        write_private(folder / PASSPHRASE_FILE, secrets.token_urlsafe(32))
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")
    opened = Stack.open(stack or DEFAULT_STACK, folder, None, "standfast", {})
    if opened.state() is None:
        # Selected, so that plain `pulumi` works in the new project.
        opened.initialize(select=True)


def advice(template: str) -> str | None:
    """What has to be done before `up` can work."""
    return HOW_TO_GET_CCF if template == "ccf" and not _ccf_binary().exists() else None


def _config(template: str) -> str:
    binary = _ccf_binary()
    sample = binary.resolve().parent.parent / "samples/logging/js"
    values = {"ccf_binary": str(binary), "ccf_application": str(sample) if sample.is_dir() else None}
    text = string.Template((_TEMPLATES / f"{template}.yaml").read_text())
    config = text.substitute({name: json.dumps(value) for name, value in values.items()})
    return config.replace("application: null", "# application: app")


def _ccf_binary() -> Path:
    return Path(os.environ.get("CCF_BINARY") or programs.find("js_generic") or DEFAULT_BINARY).absolute()


def _origin() -> str:
    """The wheel, folder or git URL that this Standfast came from. On PyPI, the name is not Standfast's."""
    origin = json.loads(metadata.distribution("standfast").read_text("direct_url.json") or "{}")
    if vcs := origin.get("vcs_info"):
        return f"{vcs['vcs']}+{origin['url']}@{vcs['commit_id']}"
    return str(origin.get("url", "file:///put/the/path/of/standfast.whl/here"))
