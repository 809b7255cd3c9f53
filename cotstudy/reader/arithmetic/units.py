"""The units of measure that word problems use, and the factors between them."""

import re

from cotstudy.reader.numbers import SCALES

_UNITS_BY_DIMENSION = {
    "time": "second|sec|minute|min|hour|hr|day|week|month|year|decade",
    "money": "dollar|cent|penny|pennie|nickel|dime|quarter",
    "length": "inch|inche|foot|feet|ft|yard|mile|mm|cm|m|km|(?:milli|centi|kilo)?met(?:er|re)",
    "weight": "ounce|oz|pound|lb|ton|mg|g|kg|(?:milli|kilo)?gram",
    "volume": "teaspoon|tablespoon|cup|pint|quart|gallon|ml|l|(?:milli)?lit(?:er|re)",
    "count": "|".join(["dozen", "pair", "k", *SCALES]),
}
ANY_UNIT = f"(?:{'|'.join(_UNITS_BY_DIMENSION.values())})s?"
_NAMED_UNITS = "|".join(f"(?P<{name}>{units})" for name, units in _UNITS_BY_DIMENSION.items())
_UNIT = re.compile(rf"(?<![a-z'’])(?:{_NAMED_UNITS})s?\b", re.IGNORECASE)

# These are the factors between common units, such as 12 inches a foot and 60 minutes an hour.
CONVERSIONS = {12, 16, 24, 36, 52, 60, 100, 365, 1000, 1440, 2000, 3600, 5280, 10**6, 10**9}
# A miscalculation is often off by one of these, so they need two units, or the word "pair".
SMALL_CONVERSIONS = {2, 3, 4, 7, 8, 10, 30}


def units_in(text: str) -> dict[str, str]:
    """Return each unit that a text names, with its dimension: `{"hour": "time"}`."""
    dimension_by_unit = {}
    for match in _UNIT.finditer(text):
        dimension = str(match.lastgroup)  # each group of the pattern is named for a dimension
        dimension_by_unit[match[dimension]] = dimension
    return dimension_by_unit
