"""The `llg:` grammar engine."""
