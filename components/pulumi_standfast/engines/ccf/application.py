"""The JavaScript application: read from the user's files, and compared with the one that runs."""

import hashlib
import json
from pathlib import Path
from typing import Any
from urllib.parse import quote

from pulumi_standfast.engines.ccf.api import Connection
from pulumi_standfast.errors import BadInputError

Bundle = dict[str, Any]
MAX_BYTES = 32 * 2**20


def read_bundle(path: str, field: str) -> Bundle:
    source = Path(path).expanduser()
    modules = sorted(file for file in source.glob("src/**/*") if file.suffix in (".js", ".mjs"))
    try:
        if sum(file.stat().st_size for file in modules or [source]) > MAX_BYTES:
            raise BadInputError(f"{field}: {path} is larger than {MAX_BYTES // 2**20} MiB. Make it smaller.")
        if source.is_dir():
            bundle = {
                "metadata": json.loads((source / "app.json").read_bytes()),
                "modules": [
                    {
                        "name": file.relative_to(source / "src").as_posix(),
                        "module": file.read_text("utf-8-sig"),
                    }
                    for file in modules
                ],
            }
        else:
            bundle = json.loads(source.read_bytes())
        names = {module["name"] for module in bundle["modules"]}
        for url, methods in bundle["metadata"]["endpoints"].items():
            for endpoint in methods.values():
                if endpoint["js_module"] not in names:
                    raise ValueError(f"{url} needs the module {endpoint['js_module']}, which is not there")
        digest(bundle)
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        why = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise BadInputError(
            f"{field}: {path} cannot be used: {why}. Name a folder with app.json and src/, or a bundle.json."
        ) from None
    return {"metadata": bundle["metadata"], "modules": bundle["modules"]}


def digest(bundle: Bundle) -> str:
    """Of the application as CCF stores it, so that it can be compared with `deployed_digest`."""
    endpoints = {
        url: {
            method.upper(): {**info, "js_module": f"/{info['js_module']}"} for method, info in methods.items()
        }
        for url, methods in bundle["metadata"]["endpoints"].items()
        if methods
    }
    return _digest(endpoints, {f"/{module['name']}": module["module"] for module in bundle["modules"]})


def deployed_digest(node: Connection) -> str:
    listing = "/gov/service/javascript-modules"
    names = [entry["moduleName"] for entry in node.get(listing)["value"]]
    modules = {name: node.send("GET", f"{listing}/{quote(name, safe='')}").text for name in names}
    return _digest(node.get("/gov/service/javascript-app", case="original")["endpoints"], modules)


def _digest(endpoints: object, modules: dict[str, str]) -> str:
    return hashlib.sha256(json.dumps([endpoints, modules], sort_keys=True).encode()).hexdigest()
