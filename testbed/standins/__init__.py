"""Stand-ins for the batch systems that Debian does not package. They really run their jobs."""
