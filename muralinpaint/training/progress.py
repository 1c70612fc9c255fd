"""A run's progress, and the budget that ends it."""

from dataclasses import dataclass, field


@dataclass
class Progress:
    """The counters and logs that a checkpoint stores, under these field names."""

    images: int = 0
    seconds: float = 0.0
    """Spent in training steps, which excludes validation."""
    learned: bool = False
    """Whether any step has had a nonzero gradient."""
    history: list[dict[str, float]] = field(default_factory=list)
    """The scores of each validation."""
    losses: list[dict[str, float]] = field(default_factory=list)
    """Mean training losses, at equal intervals of the budget."""


@dataclass(frozen=True)
class Budget:
    """Limits on `Progress`. None means no limit."""

    images: int | None
    seconds: float | None

    def get_fraction(self, progress: Progress) -> float:
        """Returns the fraction that is used of the nearer limit. Training ends at 1."""
        pairs = (progress.images, self.images), (progress.seconds, self.seconds)
        return max(used / limit if limit > 0 else 1 for used, limit in pairs if limit is not None)
