"""Resumable jobs over JSON Lines files, locally or on Ray."""
