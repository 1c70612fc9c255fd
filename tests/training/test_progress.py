import pytest

from muralinpaint.training.progress import Budget, Progress


@pytest.mark.parametrize(
    ("images", "seconds", "expected"),
    [(40, None, 0.25), (None, 4, 0.5), (40, 4, 0.5), (10, 4, 1), (40, 0, 1), (None, -3, 1)],
)
def test_budget_fraction_follows_the_nearer_limit(images, seconds, expected):
    assert Budget(images, seconds).get_fraction(Progress(images=10, seconds=2)) == expected
