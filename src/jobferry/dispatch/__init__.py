"""Submit, poll, retry, cancel and fetch: the only code that changes a job's state."""
