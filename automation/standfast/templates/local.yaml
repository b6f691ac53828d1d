config:
  standfast:sites:
    here:
      cloud: local
  standfast:clusters:
    main:
      engine:
        kind: etcd
      count: 3
      sites: [here]
