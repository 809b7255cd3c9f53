"""Models whose weights this process loads."""
