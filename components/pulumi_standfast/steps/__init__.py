"""The dynamic resources of a cluster. The import path of each provider is part of the stored format."""
