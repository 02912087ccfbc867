"""An OpenAI- and llama-server-compatible HTTP API."""
