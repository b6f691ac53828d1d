name: standfast
description: Quorum clusters behind load balancers
runtime:
  name: python
  options:
    virtualenv: .venv
