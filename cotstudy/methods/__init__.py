"""How a problem is asked: once, by vote, in two passes, or with a calculator, edit or probe."""
