"""Bringing back what jobs have written, and removing it from clusters."""
