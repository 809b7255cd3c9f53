"""A run is one file, written once. Its MLflow run is a view, and a list says which are current."""
