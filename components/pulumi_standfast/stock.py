"""The stock program: the stack's config becomes sites and clusters."""

import json
from typing import Any, cast

import pulumi

from pulumi_standfast.clouds import site_for
from pulumi_standfast.cluster import Cluster, ClusterArgs
from pulumi_standfast.errors import BadInputError
from pulumi_standfast.program import Program, reported, stack_config
from pulumi_standfast.spec.stack import parse_stack
from pulumi_standfast.steps.latch import refusal_to_drop


def from_config() -> dict[str, Cluster]:
    """Make the clusters that the stack's config describes, and export their outputs as `clusters`."""
    with reported():
        healing = (program := Program.current()).orders.healing
        config = {"sites": {}, "clusters": {}} if healing else _project_config()
        stack = parse_stack(config)
        for name in program.records.names():
            if (record := program.records.get(name)) is None:
                continue
            applied, verdicts = record.history.roster, program.orders.verdicts.get(name)
            if "clusters" not in config and applied.spec != stack.clusters.get(name):
                raise BadInputError(
                    f"clusters: is missing, but cluster {name} was not made from the defaults. Is the "
                    "stack's config file empty, or not in this checkout? Bring it back."
                )
            if name not in stack.clusters and not healing:
                # The latches would refuse too, but only after a renamed cluster had been made.
                if not applied.spec.allow_delete:
                    raise refusal_to_drop(name)
            elif healing or (verdicts and verdicts.hold):
                wanted = stack.clusters.get(name, applied.spec)
                spec = wanted.but(sites=tuple(applied.sites))
                stack = stack.but(sites=applied.sites | stack.sites, clusters=stack.clusters | {name: spec})
    sites = {name: site_for(name, spec) for name, spec in stack.sites.items()}
    clusters = {
        name: Cluster(name, cast(ClusterArgs, spec.model_dump() | {"sites": [sites[s] for s in spec.sites]}))
        for name, spec in stack.clusters.items()
    }
    pulumi.export("clusters", {name: cluster.outputs() for name, cluster in clusters.items()})
    return clusters


def _project_config() -> dict[str, Any]:
    project, config = pulumi.get_project(), {}
    for full_key, text in stack_config().items():
        namespace, _, key = full_key.partition(":")
        if namespace == project:
            try:
                config[key] = json.loads(text)
            except ValueError:
                config[key] = text
        elif namespace == "standfast":
            raise BadInputError(f"{full_key}: this project is called {project}. Write `{project}:{key}`.")
    return config
