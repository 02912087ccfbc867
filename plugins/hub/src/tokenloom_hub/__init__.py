"""The `hf:` model source."""
