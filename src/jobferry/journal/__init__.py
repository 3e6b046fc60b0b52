"""The SQLite record of every submission, job, attempt and replica."""
