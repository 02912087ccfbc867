"""What people correct in a job: keeping it, laying it over the records, and learning from it."""
