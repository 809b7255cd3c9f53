"""The default engine. docs/performance.md explains it."""
