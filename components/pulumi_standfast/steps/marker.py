"""One per stack. A preview knows its ID only if the stack has been deployed, and so has a state to read."""

from pulumi_standfast.steps.resource import Resource


class Marker(Resource, module="standfast", name="Marker"):
    pass
