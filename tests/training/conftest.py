import pytest

from muralinpaint.training import run_logger


@pytest.fixture(autouse=True)
def skip_plotting(monkeypatch):
    """Plotting the curves takes longer than most of these tests' training."""
    monkeypatch.setattr(run_logger, "plot_history", lambda losses, _: repr(losses).encode())
