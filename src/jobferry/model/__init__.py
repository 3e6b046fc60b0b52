"""Jobs, clusters, states and units. No I/O."""
