"""Clouds make machines and load balancers. They know no engine."""

from importlib import import_module
from typing import cast

from pulumi_standfast.clouds.protocol import Controls, Site
from pulumi_standfast.spec.sites import SiteSpec


def site_for(name: str, spec: SiteSpec) -> Site:
    # Imported only now: a cloud's SDK costs a second in every update.
    return cast(Site, import_module(f"{__name__}.{spec.cloud}").SITE(name, spec.model_dump()))


def controls_for(spec: SiteSpec, uid: str) -> Controls:
    return cast(Controls, import_module(f"{__name__}.{spec.cloud}").CONTROLS(spec, uid))
