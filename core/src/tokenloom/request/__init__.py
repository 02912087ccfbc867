"""From a request's keywords to its plan."""
