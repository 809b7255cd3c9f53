"""Formats a share in percent, without rounding a few to none or nearly all to all."""

MOST_DECIMALS = 4  # These show one in a million. Anything finer is taken for a float's error.


def percent_number(share: float, sign: str = "") -> str:
    """Format 0.425 as "42.5". With `sign="+"`, zero or a positive number gets a plus sign.

    More decimals are used where a single decimal would wrongly give 0.0 or 100.0, so 4023/4024 is
    "99.98".
    """
    percent = 100 * share
    for decimals in range(1, MOST_DECIMALS + 1):
        if abs(round(percent, decimals)) not in (0, 100):
            return f"{percent:{sign}.{decimals}f}"
    return f"{percent:{sign}.1f}"


def format_percent(share: float) -> str:
    """Format 0.425 as "42.5%", and 1/4024 as "0.02%"."""
    return f"{percent_number(share)}%"
