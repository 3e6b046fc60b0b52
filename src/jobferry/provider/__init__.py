"""The information provider: a Cluster and a site's configuration, as GLUE records."""
