"""The samplers, options and commands that come with core, written as any plugin's are."""
