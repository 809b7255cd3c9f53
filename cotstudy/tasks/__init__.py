"""What is asked: generated arithmetic, GSM8K and users' own problems."""
