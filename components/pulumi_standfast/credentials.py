"""The keys that a stack holds for a cluster."""

from pydantic import Field

from pulumi_standfast.stored import Stored


class KeyPair(Stored):
    certificate: str
    key: str = Field(repr=False)


class Credentials(Stored):
    authority: KeyPair
    # Standfast's own, with which it changes membership.
    operator: KeyPair
    # For an engine whose data can be recovered only with one, unless its owner keeps that elsewhere.
    recovery_key: str | None = Field(default=None, repr=False)
