"""Verdicts: rules in SQL over the tables, under a policy."""
