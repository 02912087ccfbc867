"""Importance matrices and quantizing."""
