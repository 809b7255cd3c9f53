"""A prediction does not contradict the study's own test of the same two runs."""

from helpers import arm

from cotstudy.compare.comparison import compare_study
from cotstudy.compare.study import Study
from cotstudy.experiment.schema import Prediction


def test_a_prediction_cannot_tell_if_the_adjusted_test_cannot():
    right = ["The answer is 4."] * 24
    # If the six guesses were right, the loss would be significant alone but not among three tests.
    worse = ["He has 4 pencils and 7 pens."] * 6 + ["The answer is 7."] * 6 + right[12:]
    texts_by_condition = {"control": right, "worse": worse, "same": right, "again": right}
    arms = [arm("m", condition, texts) for condition, texts in texts_by_condition.items()]
    prediction = Prediction(measure="accuracy", condition="worse", below="control")
    study = Study("e", arms, "control", ("worse", "same", "again"), predictions=(prediction,))
    comparison = compare_study(study)
    assert comparison.family("primary")[0].verdict == "cannot tell"
    assert comparison.prediction_outcomes[0].verdict == "cannot tell"
