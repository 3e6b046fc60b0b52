"""The steps of dispatch for clusters that are reached through ARC's REST service, where there is no shell."""
