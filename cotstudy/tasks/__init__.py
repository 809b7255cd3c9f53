"""What is asked: problems, from tasks and from files, and the kinds of their answers."""
