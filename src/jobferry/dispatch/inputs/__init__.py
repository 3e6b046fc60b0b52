"""Freezing local inputs, and getting them into a job's folder."""
