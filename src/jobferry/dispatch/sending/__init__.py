"""Recording jobs, and handing them to clusters."""
