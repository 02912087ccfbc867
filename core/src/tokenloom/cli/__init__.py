"""The command line. `tokenloom.cli.arguments` is public, for the commands that plugins add."""
