"""A formula is typeset with its meaning, or else shown as its source."""

import random
import re

import pytest

from cotstudy.reader import plain_text
from cotstudy.report.formulas import typeset
from cotstudy.report.passages import MAX_FORMULAS_PER_TEXT, split_into_pieces


def elements(tree, tag):
    if isinstance(tree, str):
        return []
    descendants = [element for child in tree[2:] for element in elements(child, tag)]
    return [tree, *descendants] if tree[0] == tag else descendants


def text_of(tree):
    return tree if isinstance(tree, str) else "".join(map(text_of, tree[2:]))


@pytest.mark.parametrize("name", ["aligned", "align", "align*", "split"])
def test_aligned_rows_stay_apart_and_get_no_numbers(name):
    tree = typeset(rf"\begin{{{name}}} x &= 12 \\ 3y &= 4 \end{{{name}}}", True)
    assert [text_of(row) for row in elements(tree, "mtr")] == ["x=12", "3y=4"]


def test_an_exponent_applies_to_a_whole_matrix():
    (power,) = elements(typeset(r"\begin{pmatrix} 1 & 0 \\ 3 & 4 \end{pmatrix}^2"), "msup")
    assert [text_of(child) for child in power[2:]] == ["(1034)", "2"]


def test_spaces_keep_their_width():
    spaces = elements(typeset(r"a = 0 \quad \text{or} \qquad a = 4"), "mspace")
    assert [attributes for _, attributes in spaces] == [{"width": "1em"}, {"width": "2em"}]


@pytest.mark.parametrize(
    "latex",
    [
        r"\begin{tabular}{cc} 1 & 2 \\ 3 & 4 \end{tabular}",
        r"\begin{array}{r} 12 \\ +34 \\ \hline 46 \end{array}",
        r"\begin{array}{c|c} 1 & 2 \end{array}",
        r"\begin{cases} 1 & x \\ 2 & \end{cases}",
        r"\begin{matrix} 1 \\[2pt] 2 \end{matrix}",
        r"x = 1 \\ 2y = 4",
        r"1 & 2",
        r"\frac{\cancel{3} \cdot 4}{\cancel{3}}",
        r"\phantom{1}2",
        r"a \not= b",
        r"50% + x",
        r"2 1/2",
        r"\binom{5}{2}^2",
        r"\binom52 x",
        r"\text{a \textbf{b} c}",
        r"\unknown{2}",
        r"\def\a{\a}\a",
        "{" * 2000 + "1" + "}" * 2000,
    ],
    ids=lambda latex: latex[:30],
)
def test_what_would_change_its_meaning_is_shown_as_written(latex):
    assert typeset(latex) == latex


@pytest.mark.parametrize(
    "latex",
    [
        r"\left(\frac{1}{2}\right)^{3} \times 1{,}000 \approx \boxed{125}",
        r"\log_2 8 + \sin^2 \theta \le \sqrt[3]{27}",
        r"\sum_{k=1}^{n} \binom{n}{k} \equiv 1 \pmod{2}",
        r"f(x) = \begin{cases} 1 & \text{if } x > 0 \\ 0 & \text{otherwise} \end{cases}",
        r"\$5 \cdot 20\% = 0.\overline{3}, x \in \mathbb{R}",
    ],
)
def test_everyday_formulas_are_typeset(latex):
    assert typeset(latex)[0] == "math"


def test_no_formula_gains_or_fuses_a_number():
    words = [
        *("12", "7", "x", "+", "^", "_", "{", "}", "&", "%", r"\\", r"\frac", r"\quad", r"\binom"),
        *(r"\begin{aligned}", r"\end{aligned}", r"\begin{pmatrix} 12 \end{pmatrix}", r"\sqrt"),
    ]
    rng = random.Random(0)
    typeset_count = 0
    for _ in range(600):
        latex = " ".join(rng.choices(words, k=rng.randint(1, 5)))
        tree = typeset(latex)
        if not isinstance(tree, str):
            typeset_count += 1
            assert re.findall(r"\d", text_of(tree)).count("7") == latex.count("7"), latex
            assert all(len(power[2:]) == 2 for power in elements(tree, "msup")), latex
            assert "&" not in text_of(tree), latex
    assert typeset_count > 50


def test_an_early_formula_of_a_long_text_keeps_its_unsupported_markup():
    text = r"$\cancel{3}$ $\frac{1}{2}$" + " and $x^2$" * MAX_FORMULAS_PER_TEXT
    first, second, *_ = split_into_pieces(plain_text(text))
    assert (first["math"], second) == (r"\cancel{3}", {"text": " 1/2 and "})
