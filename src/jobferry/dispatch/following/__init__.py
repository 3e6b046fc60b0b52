"""Following jobs to their end, and steering them on the way."""
