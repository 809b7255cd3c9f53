"""Runs models that are behind a server.

Start at `backend.py`. `remote.py` connects to the server. `apis/` has one file for each API, and
`providers/` one for each kind of server, with all that is odd about it. `dialect.py` writes
requests with those two, and `trials.py` learns which fields the server rejects. `engine.py` sends
the requests, `stream.py` reads the replies, `faults.py` classifies the errors, and `meter.py` keeps
within a limit on money.
"""
