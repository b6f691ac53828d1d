name: platform
description: A team's own program, with a Cluster in it
runtime: python
