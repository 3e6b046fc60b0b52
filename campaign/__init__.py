"""The fault campaign: real clusters, real faults, and starts counted where the jobs run. See docs/guarantees.md."""
