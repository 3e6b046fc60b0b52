"""Describe a job once; it runs on whichever of your clusters has room."""
