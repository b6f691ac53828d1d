"""Reads the constitution from the user's folder or CCF install. Standfast ships none."""

from pathlib import Path

from pulumi_standfast.errors import BadInputError
from pulumi_standfast.spec.ccf import HOW_TO_GET_CCF, CcfSpec

_INSTALLED = ("actions.js", "validate.js", "resolve.js", "apply.js")

# A virtual node attests the hash of its program, and the constitution of an install has no action that
# allows another hash. Without these two, such a network could never be upgraded.
_VIRTUAL_UPGRADES = """
for (const [name, change] of Object.entries({
  add_virtual_host_data: (table, key) => table.set(key, getSingletonKvKey()),
  remove_virtual_host_data: (table, key) => table.delete(key),
})) {
  const check = ({ host_data }) => checkType(host_data, "string", "host_data");
  const table = "public:ccf.gov.nodes.virtual.host_data";
  const run = ({ host_data }) => change(ccf.kv[table], ccf.strToBuf(host_data));
  if (!actions.has(name)) actions.set(name, new Action(check, run));
}
"""


def read_constitution(spec: CcfSpec, field: str) -> str:
    if spec.constitution:
        folder = Path(spec.constitution).expanduser()
        # Other files extend the table that actions.js defines.
        files = sorted(folder.glob("*.js"), key=lambda file: (file.name != "actions.js", file.name))
        remedy = "Name a folder with the constitution's .js files."
    else:
        folder = Path(spec.binary).expanduser().parent
        files = [folder / name for name in _INSTALLED]
        remedy = f"Name a folder with one. {HOW_TO_GET_CCF}"
    if not files or not all(file.is_file() for file in files):
        raise BadInputError(f"{field}.constitution: there is no constitution in {folder}. {remedy}")
    try:
        text = "\n".join(file.read_text("utf-8-sig") for file in files)
    except (OSError, ValueError) as error:
        raise BadInputError(f"{field}.constitution: {folder} cannot be read as UTF-8 text: {error}") from None
    return text + _VIRTUAL_UPGRADES if not spec.constitution and spec.platform == "virtual" else text
