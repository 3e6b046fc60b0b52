"""IBM LSF and OpenLava."""
