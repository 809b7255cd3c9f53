"""Statistics as pure functions of numbers. docs/statistics.md explains the methods."""
