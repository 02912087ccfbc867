"""A job's records as a CSV or Excel table, and the edits that people make in it."""
