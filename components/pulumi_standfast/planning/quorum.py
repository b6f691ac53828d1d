"""The arithmetic of majorities."""

from collections.abc import Sequence

from pulumi_standfast.planning.observation import Member


def majority(voters: int) -> int:
    return voters // 2 + 1


def margin(voters: Sequence[Member]) -> int:
    """How many more of these voters can fail. Below zero, they have no quorum."""
    return sum(voter.up for voter in voters) - majority(len(voters))


def keeps_quorum_without(voters: Sequence[Member], leaver: Member) -> bool:
    return margin([voter for voter in voters if voter.id != leaver.id]) >= 0
