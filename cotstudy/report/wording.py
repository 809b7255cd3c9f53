"""Formats numbers and short phrases in the same way for the sentences, tables and figures.

A value is either an *amount*, which has a unit of its own such as tokens, or a share, which is
shown in percent. A `sign` of "+" makes a positive number show its sign, as a difference does.
"""

import math
from collections.abc import Callable, Iterable

from cotstudy.compare.predictions import PredictionOutcome
from cotstudy.compare.study import Study, listed
from cotstudy.stats.estimates import Estimate
from cotstudy.stats.percent import percent_number

# Holm's adjustment runs over a family of tests. This is the `family` of a test that is in none.
EXPLORATORY = None
CURRENCY_SYMBOLS = {"USD": "$", "EUR": "€", "GBP": "£"}


def format_value(value: float, is_amount: bool = False, sign: str = "") -> str:
    """Format a number without its unit: a share of 0.425 as "42.5", and an amount unscaled.

    An amount, such as tokens, is rounded to three significant digits, or to a whole number from 100
    up. With `sign="+"`, a number that is not negative gets a plus sign.
    """
    if not is_amount:
        return percent_number(value, sign)
    if abs(value) >= 100:
        return f"{value:{sign},.0f}"
    rounded = round(value, 6) + 0  # Adding zero turns -0.0 into 0.0.
    return f"{rounded:{sign}.3g}"


def whole_percent(share: float) -> str:
    """Format a share in whole percent, without rounding a few to 0% or nearly all to 100%."""
    if 0 < share < 0.01:
        return "under 1%"
    if 0.99 < share < 1:
        return "over 99%"
    return f"{share:.0%}"


def format_mean(mean: Estimate) -> str:
    """Format a mean without its interval: "42.5%" for a share, or "1,234" for an amount."""
    unit = "" if mean.is_amount else "%"
    return format_value(mean.value, mean.is_amount) + unit


def format_interval(estimate: Estimate, sign: str = "") -> str:
    """Format an estimate's interval, such as "35.0 to 50.1", or "-1.5 to +9.5" with `sign="+"`."""
    low = format_value(estimate.low, estimate.is_amount, sign)
    high = format_value(estimate.high, estimate.is_amount, sign)
    return f"{low} to {high}"


def format_with_interval(estimate: Estimate, sign: str = "") -> str:
    """Format an estimate and its interval, such as "42.5% (35.0 to 50.1)".

    Pass `sign="+"` if the estimate is a difference. Each number then shows its sign, and the "%" is
    left out, since a difference of shares is in percentage points: "+4.0 (-1.5 to +9.5)". An
    amount, such as tokens, is shown without a unit either way.
    """
    if sign:
        value = format_value(estimate.value, estimate.is_amount, sign)
    else:
        value = format_mean(estimate)
    return f"{value} ({format_interval(estimate, sign)})"


def format_difference(difference: Estimate) -> str:
    """Format a difference without its interval: "+4.0 points", or "+120" for an amount."""
    unit = "" if difference.is_amount else " points"
    return format_value(difference.value, difference.is_amount, sign="+") + unit


def higher_or_lower(difference: float, is_amount: bool = False, unit: str = "") -> str:
    """Word a difference without a sign: "4.0 points lower", "120 tokens higher" or "the same".

    `unit` is that of an amount, such as "tokens", if it is known.
    """
    if round(difference, 9) == 0:
        return "the same"
    size = format_value(abs(difference), is_amount) if is_amount else format_points(abs(difference))
    direction = "higher" if difference > 0 else "lower"
    return f"{size} {unit} {direction}" if unit else f"{size} {direction}"


def format_points(share: float) -> str:
    """Format a share of 0.039 as "3.9 points", without rounding a tiny one to nothing."""
    return "under 0.1 points" if 0 < share < 0.0005 else f"{format_value(share)} points"


def interval_in_words(difference: Estimate) -> str:
    """Word a difference's interval without signs, as in "from 3.0 points lower to 7.5 higher"."""
    unit = "" if difference.is_amount else " points"
    low = format_value(abs(difference.low), difference.is_amount)
    high = format_value(abs(difference.high), difference.is_amount)
    if difference.low >= 0:
        return f"from {low} to {high}{unit} higher"
    if difference.high <= 0:
        return f"from {high} to {low}{unit} lower"
    return f"from {low}{unit} lower to {high} higher"


def format_money(amount: float, currency: str | None) -> str:
    """Format money as "$1.19" or "1.19 CHF", or as "1.19" if the user named no currency."""
    if amount >= 1000:
        number = f"{amount:,.0f}"
    elif 0 < amount < 0.1:  # Cents would hide the difference between 0.004 and 0.012.
        decimals = 1 - math.floor(math.log10(amount))  # for two significant digits
        number = f"{amount:.{decimals}f}"
    else:
        number = f"{amount:.2f}"
    if not currency:
        return number
    symbol = CURRENCY_SYMBOLS.get(currency.upper(), currency)
    is_symbol = not symbol[-1].isalpha()  # such as "$", "¥" or "R$"
    return f"{symbol}{number}" if is_symbol else f"{number} {currency}"


def format_duration(seconds: float) -> str:
    """Format a rough duration, such as "40 seconds", "12 minutes" or "3 hours"."""
    if seconds < 90:
        return counted(max(1, round(seconds)), "second")
    if seconds < 90 * 60:
        return counted(round(seconds / 60), "minute")
    return counted(round(seconds / 3600), "hour")


def measure_name(study: Study) -> str:
    """Name the tested measure for a sentence: "accuracy", or "the share of replies with a loop"."""
    measure = study.measures[study.measure]
    return measure.phrase or measure.label


def cost_unit_of(measure: str) -> str:
    """Return the unit of a measure of cost, "seconds" or "tokens", or "" for any other measure."""
    return measure if measure in ("seconds", "tokens") else ""


def caveat_clause(outcome: PredictionOutcome) -> str:
    """Return a clause ", but ..." with the reasons to distrust a prediction's outcome, or ""."""
    caveats = []
    if outcome.may_be_selection_bias:
        caveats.append("the measure applies to different problems in the two runs")
    if outcome.was_written_after_run:
        caveats.append("it was written after the run")
    return f", but {listed(caveats)}" if caveats else ""


def measures_an_amount(study: Study) -> bool:
    """Tell whether the study's tested measure is an amount, such as tokens, and not a share."""
    return study.measures[study.measure].scale == "number"


def format_margin(study: Study) -> str:
    """Format the size under which a difference does not matter, such as "5 points".

    If the tested measure is an amount, such as tokens, the margin is relative to the control's
    mean, so it reads "5%".
    """
    if measures_an_amount(study):
        unit = "%"
    elif study.margin == 0.01:
        unit = " point"
    else:
        unit = " points"
    return f"{100 * study.margin:g}{unit}"


def interval_name(is_amount: bool) -> str:
    """Return what to call an interval. An amount has no bounds, so its interval is approximate."""
    return "approximate 95% interval" if is_amount else "95% interval"


def format_p_value(p: float) -> str:
    """Format a p-value to two significant digits, or as "<0.0001" if it is that small.

    One that would read "0.05" gets four decimals, to show which side of the threshold it is on.
    """
    if p < 0.0001:
        return "<0.0001"
    two_digits = f"{p:.2g}"
    if two_digits == "0.05":
        return f"{p:.4f}"
    return two_digits


def capitalized(text: str) -> str:
    """Put the first letter in upper case and, unlike `str.capitalize`, leave the others alone."""
    return text[:1].upper() + text[1:]


def counted(count: int, noun: str) -> str:
    """Return a count with its noun, such as "1 problem" or "1,200 problems"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def format_range(
    numbers: Iterable[float], format_number: Callable[[float], str] = "{:,.0f}".format
) -> str:
    """Format the lowest and the highest number as "3 to 5", or as "3" if they look the same."""
    ordered = sorted(numbers)
    lowest = format_number(ordered[0])
    highest = format_number(ordered[-1])
    return lowest if lowest == highest else f"{lowest} to {highest}"
