"""Engines observe a cluster and change its membership. They know no cloud."""

from importlib import import_module
from typing import cast

from pulumi_standfast.engines.protocol import Engine


def engine_for(kind: str) -> type[Engine]:
    return cast(type[Engine], import_module(f"{__name__}.{kind}").ENGINE)
