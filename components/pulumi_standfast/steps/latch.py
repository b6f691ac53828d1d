"""Keeps a node's machine from being deleted along with its cluster.

A latch depends on its machine, so Pulumi deletes it first. It is `deleted_with` the stack, so `destroy`
never asks it. Each node has its own: one latch for the cluster would not cover the nodes that an
interrupted update had begun to retire.
"""

from pulumi_standfast import exchange
from pulumi_standfast.errors import RefusedError
from pulumi_standfast.steps.resource import Props, Provider, Resource

# The clusters that this update's program contains. The gate answers for the deletion of their machines.
IN_PROGRAM: set[str] = set()


def refusal_to_drop(cluster: str) -> RefusedError:
    return RefusedError(
        f"Cluster {cluster} is no longer in the program, and to drop it would delete its data. Put it back "
        f"under its old name. If the data may go, apply `allow_delete: true` to it first, and drop it then."
    )


def guard_deletion(props: Props) -> None:
    dropped = props["uid"] not in IN_PROGRAM
    if dropped and (not props["allow_delete"] or exchange.orders().healing):
        raise refusal_to_drop(props["cluster"])


class LatchProvider(Provider):
    def differs(self, olds: Props, news: Props) -> bool:
        return bool(olds["allow_delete"] != news["allow_delete"])

    def unmake(self, props: Props) -> None:
        guard_deletion(props)


class Latch(Resource, module="standfast", name="Latch"):
    provider = LatchProvider
