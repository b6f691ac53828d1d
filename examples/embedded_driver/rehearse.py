"""Embeds the driver: makes a cluster from an inline program, replaces its primary, and removes it.

It needs a Pulumi backend: run `pulumi login --local` and set PULUMI_CONFIG_PASSPHRASE, or use your own.
"""

import pulumi

from pulumi_standfast import Cluster, LocalSite
from standfast import Driver


def program() -> None:
    count = pulumi.Config().require_int("count")
    Cluster("queue", {"count": count, "sites": [LocalSite("laptop")]})


driver = Driver("rehearsal", program=program, project="queues", config={"count": 3}, on_event=print)
try:
    before = driver.up().cluster("queue")
    print(f"{before.node_count} nodes serve at {before.endpoint}")
    after = driver.replace(before.primary).cluster("queue")
    print(f"{after.primary} leads in place of {before.primary}")
finally:
    driver.destroy()
