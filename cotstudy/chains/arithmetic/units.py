"""Units of measure, and the factors between them."""

import re

from cotstudy.chains.numbers import SCALES

_MEASURES = {
    "time": "second|sec|minute|min|hour|hr|day|week|month|year|decade",
    "money": "dollar|cent|penny|pennie|nickel|dime|quarter",
    "length": "inch|inche|foot|feet|ft|yard|mile|mm|cm|m|km|(?:milli|centi|kilo)?met(?:er|re)",
    "weight": "ounce|oz|pound|lb|ton|mg|g|kg|(?:milli|kilo)?gram",
    "volume": "teaspoon|tablespoon|cup|pint|quart|gallon|ml|l|(?:milli)?lit(?:er|re)",
    "count": "|".join(["dozen", "pair", "k", *SCALES]),
}
ANY_MEASURE = f"(?:{'|'.join(_MEASURES.values())})s?"
MEASURE = re.compile(
    rf"(?<![a-z'’])(?:{'|'.join(f'(?P<{k}>{v})' for k, v in _MEASURES.items())})s?\b", re.IGNORECASE
)
CONVERSIONS = {12, 16, 24, 36, 52, 60, 100, 365, 1000, 1440, 2000, 3600, 5280, 10**6, 10**9}
SMALL_CONVERSIONS = {2, 3, 4, 7, 8, 10, 30}
