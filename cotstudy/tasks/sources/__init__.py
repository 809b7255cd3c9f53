"""The tasks that a problem set may name as its source."""
