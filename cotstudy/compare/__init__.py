"""Pulls runs from MLflow, scores their replies afresh, and tests them in pairs.

`pull.py` builds a `Study`, and `comparison.py` turns that into a `Comparison`, for the report.

Throughout, an *arm* is the scored run of one model under one condition, and a *threat* is a flaw in
the runs that turns a verdict into `cannot tell`.
"""
