"""From a description and the clusters' pictures to a place for each job."""
