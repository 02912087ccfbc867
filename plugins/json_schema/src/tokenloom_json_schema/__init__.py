"""Rewrites JSON Schema for any engine, and guards what no mask can enforce."""
