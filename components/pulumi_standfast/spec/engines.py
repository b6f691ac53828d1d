"""The `engine` of a cluster."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from pulumi_standfast.spec.ccf import CcfSpec
from pulumi_standfast.spec.etcd import EtcdSpec


def _with_kind(given: Any) -> Any:
    if not given or isinstance(given, str):
        return {"kind": given or "etcd"}
    return {"kind": "etcd", **given} if isinstance(given, dict) else given


EngineSpec = Annotated[EtcdSpec | CcfSpec, Field(discriminator="kind"), BeforeValidator(_with_kind)]
