"""Lets the model write a date, a time or an amount in its own way, and puts it into the grammar's."""
