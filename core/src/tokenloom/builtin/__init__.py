"""The samplers, options and commands that come with core, registered as any plugin's are."""
