"""xRSL, the job description language of NorduGrid."""
