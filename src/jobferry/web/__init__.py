"""The dashboard: a local page over the journal and the clusters. It needs the extra `dashboard`."""
