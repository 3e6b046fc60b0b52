"""Replaying workload traces through the broker."""

from jobferry.simulate.simulation import Outcome, simulate

__all__ = ["Outcome", "simulate"]
