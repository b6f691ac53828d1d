config:
  standfast:sites:
    here:
      cloud: local
  standfast:clusters:
    main:
      engine:
        kind: ccf
        binary: $ccf_binary
        # For development: `virtual` keeps nothing from whoever controls the machine.
        platform: virtual
        # A folder with app.json and src/, or a bundle.json.
        application: $ccf_application
      count: 3
      sites: [here]
