"""The stock program: stack config in, clusters out."""

from pulumi_standfast import from_config

from_config()
