"""Exemplars, the styles of their replies, and the prompt that shows them before a question."""
