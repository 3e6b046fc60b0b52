"""Finding clusters through directories, and reading what they publish."""
