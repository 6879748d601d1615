import pytest

from outfold.model_selection.early_stopping import LearningCurve


@pytest.mark.parametrize(
    ("losses", "expected"),
    [
        ([9, 6, 5, 4.8], True),
        ([9, 8, 6, 3], False),  # still accelerating
        ([9, 7, 4, 2], False),  # two more doublings would beat the rival
        ([6, 5, 4.1, 3.3], False),  # barely slowing, so many more doublings will help
        ([1.3, 1.1, 1.06, 1.05], False),  # close enough to be useful in an ensemble
    ],
)
def test_only_slowing_learner_far_behind_is_pruned(losses, expected):
    assert LearningCurve([5, 10, 20, 40], losses).should_prune(max_useful_loss=1.08) is expected
