"""Probes: ways to test what a chain does, with a package for each.

A probe's `method.py` asks the model and stores a finding with the reply. Its `measures.py` reads
that finding, its `estimates.py` sums a run up, and its `words.py` explains one reply in the
report's explorer. The method and the measures are declared as a user's plug-in declares them.
"""
