"""The local cloud: processes on ports of 127.0.0.1."""

from pulumi_standfast.clouds.local.controls import LocalControls
from pulumi_standfast.clouds.local.site import LocalSite

SITE = LocalSite
CONTROLS = LocalControls
