"""Reaching a cluster: its settings, its shell and the files kept there."""
