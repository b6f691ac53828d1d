"""Every decision, as pure functions: no Pulumi, no network and no clock."""
