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
