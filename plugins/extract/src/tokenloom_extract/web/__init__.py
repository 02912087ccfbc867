"""The page on which a job is reviewed."""
