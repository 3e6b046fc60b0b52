"""Reading the files that people write, with errors that give file and line."""
