"""Choosing a queue for each job. No I/O."""
