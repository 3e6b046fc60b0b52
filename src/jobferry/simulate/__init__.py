"""Replaying workload traces through the broker."""
