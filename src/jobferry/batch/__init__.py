"""One subpackage per batch system. Each builds commands and parses their output; a shell runs them."""
