"""Job descriptions to Jobs."""
