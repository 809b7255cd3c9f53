from helpers import arm

from cotstudy.compare.comparison import compare_study
from cotstudy.compare.study import Study
from cotstudy.report.figures import FIGURES


def lines(name, arms):
    """The first panel's lines by label, as their points."""
    figure = FIGURES[name][1](compare_study(Study("e", arms, "standard", ("cot",))))
    return figure and {
        line.get_label(): [(round(x), y) for x, y in line.get_xydata()]
        for line in figure.axes[0].lines
    }


def test_the_scale_figure_joins_the_sizes_of_one_family():
    arms = [
        arm(model, condition, ["4"] * right + ["7"] * (4 - right), model_parameters=size * 10**6)
        for model, size, rights in [
            ("a-large", 800, (1, 4)),
            ("a", 100, (1, 0)),
            ("b-1B", 1000, (2, 3)),
        ]
        for condition, right in zip(("standard", "cot"), rights, strict=True)
    ]
    assert lines("scale", arms) == {
        "a · standard": [(100, 0.25), (800, 0.25)],
        "a · cot": [(100, 0), (800, 1)],
        "b · standard": [(1000, 0.5)],
        "b · cot": [(1000, 0.75)],
    }
    assert lines("scale", arms[:2]) is None


def test_the_votes_figure_lets_the_first_samples_vote():
    arms = [arm("m", "standard", ["4", "7"]), arm("m", "cot", [["7", "4", "4"], ["4", "7", "4"]])]
    assert lines("votes", arms) == {"m · cot": [(1, 0.5), (2, 0.5), (3, 1)]}
    assert lines("votes", arms[:1]) is None
