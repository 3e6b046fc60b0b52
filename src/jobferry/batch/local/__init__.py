"""The embedded cluster: this machine, behind a small spooler."""
