"""Turns users' files into problems and replies.

`files/` turns a file's bytes into rows, and `harnesses/` simplifies the rows of a harness's log.
`rows.py` then reads problems from the rows, and `replies.py` reads problems with their replies.

A *gold* is a problem's right answer. A *hint* is an answer that a question suggested to the model.
A *layout* says which column holds what, and a *harness* is an evaluation tool: lm-eval or Inspect.
"""
