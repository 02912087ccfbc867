"""The cues of a candidate, and the fitted weights that turn them into a chance."""
