"""Our runs in MLflow. The only package that imports it."""
