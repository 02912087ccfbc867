"""Conversations in a model's own chat template."""
