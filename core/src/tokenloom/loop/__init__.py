"""The one decode loop. It imports only `api`."""
