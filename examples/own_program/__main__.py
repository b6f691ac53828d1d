"""A team's own program: an etcd for Patroni, as one part of the team's database component."""

import pulumi

from pulumi_standfast import Cluster, LocalSite


class Database(pulumi.ComponentResource):
    def __init__(self, name: str, voters: int) -> None:
        super().__init__("platform:index:Database", name)
        children = pulumi.ResourceOptions(parent=self)
        self.store = Cluster(
            f"{name}-store",
            {
                "engine": {"kind": "etcd"},
                "count": voters,
                "sites": [LocalSite("laptop", opts=children)],
                "clients": ["patroni"],
                "dns_names": [pulumi.Output.concat(name, ".db.example.com")],
            },
            children,
        )
        self.register_outputs({})


orders = Database("orders", voters=pulumi.Config().get_int("voters", 3))

# The endpoint resolves only once the cluster serves, so whatever uses it waits for that.
pulumi.export("patroni_etcd_url", orders.store.endpoint)
pulumi.export("patroni_certificate", orders.store.clients["patroni"])
