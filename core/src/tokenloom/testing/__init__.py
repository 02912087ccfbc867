"""Scripted models for tests. The pytest suites for plugins are in `tokenloom.testing.conformance`."""

from .scripted import Script, ScriptedBackend, scripted_model
from .scripts import prefers, random_logits, toy_vocab, writes

__all__ = ["Script", "ScriptedBackend", "prefers", "random_logits", "scripted_model", "toy_vocab", "writes"]
