"""What is stored on disk, in `mlruns/`.

A run is one file, written once (`file.py`). Its MLflow run is a view of that file (`tracking/`),
and each experiment has a *run index* that says which runs are current (`run_store.py`).
`generations.py` is the cache of texts from which runs are made.

Four words have a special sense here. A run's *owner* is the store that made it, never a person. A
*received* run came in another store's export. A *stale* run no longer counts in reports. A *design*
is an experiment's settings for comparing runs, such as its control, grader and prices.
"""
