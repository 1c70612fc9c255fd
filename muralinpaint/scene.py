"""A model's inputs. Tensors are float32 (batch, channels, height, width) in [0, 1]."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

import numpy as np
import torch
from torch import Tensor


@dataclass(frozen=True)
class Guide:
    """A conditioning input. `valid` has one channel, which is 1 where `values` apply."""

    values: Tensor
    valid: Tensor

    def concatenate(self, other: Guide) -> Guide:
        """Returns this batch followed by `other`."""
        return Guide(torch.cat([self.values, other.values]), torch.cat([self.valid, other.valid]))


@dataclass(frozen=True)
class TextGuide(Guide):
    """A text for each sample. `values` is int64 (batch, 1, 1, 1), and indexes `texts`.

    Selecting samples therefore works as for any other guide. `Scene.get_texts` reads it.
    """

    texts: tuple[str, ...]

    @staticmethod
    def from_texts(texts: Sequence[str], device: torch.device | None = None) -> TextGuide:
        """Returns the guide of one sample per text. An empty text is not valid."""
        indices = torch.arange(len(texts), device=device)[:, None, None, None]
        valid = torch.tensor([bool(text) for text in texts], dtype=torch.float32, device=device)
        return TextGuide(indices, valid.view_as(indices), tuple(texts))

    def concatenate(self, other: Guide) -> Guide:
        assert isinstance(other, TextGuide)
        joined = super().concatenate(replace(other, values=other.values + len(self.texts)))
        return TextGuide(joined.values, joined.valid, self.texts + other.texts)


@dataclass(frozen=True)
class Scene:
    """A batch of RGB tiles with their holes erased. It never contains the ground truth.

    The hole in `picture` is filled smoothly from its surroundings, so that no filter responds to
    its outline. `mask` has one channel, which is 1 in the hole.
    """

    picture: Tensor
    mask: Tensor
    guides: Mapping[str, Guide] = field(default_factory=dict)

    @staticmethod
    def joined(scenes: Sequence[Scene]) -> Scene:
        """Concatenates scenes along the batch axis.

        Args:
            scenes: One or more scenes with the same height, width and guide names.

        Returns:
            One scene with all their samples, in order.
        """
        guides = {
            name: reduce(type(guide).concatenate, (scene.guides[name] for scene in scenes))
            for name, guide in scenes[0].guides.items()
        }
        images, masks = [scene.picture for scene in scenes], [scene.mask for scene in scenes]
        return Scene(torch.cat(images), torch.cat(masks), guides)

    def map(self, change: Callable[[Tensor], Tensor]) -> Scene:
        """Applies a function to each tensor, for example to move them or to select samples.

        Args:
            change: Called on `picture`, `mask`, and each guide's `values` and `valid`.

        Returns:
            A new scene of the results.
        """
        image, mask = change(self.picture), change(self.mask)
        guides = {
            name: replace(guide, values=change(guide.values), valid=change(guide.valid))
            for name, guide in self.guides.items()
        }
        return Scene(image, mask, guides)

    def tensors(self) -> list[Tensor]:
        """Returns every tensor, in the order in which `map` visits them."""
        pairs = ((guide.values, guide.valid) for guide in self.guides.values())
        return [self.picture, self.mask, *(tensor for pair in pairs for tensor in pair)]

    def guide(self, name: str, channels: int) -> Guide:
        """Looks up a guide, with an empty default.

        Args:
            name: The guide's name, such as "lines".
            channels: The channel count of the default.

        Returns:
            The guide; if it is absent, zeros (batch, channels, height, width) with zero validity.
        """
        if name in self.guides:
            return self.guides[name]
        zeros = torch.zeros_like(self.mask)
        return Guide(zeros.expand(-1, channels, -1, -1), zeros)

    def get_texts(self, name: str) -> list[str]:
        """Returns each sample's text from the named text guide; empty where it has none."""
        if not isinstance(guide := self.guides.get(name), TextGuide):
            return [""] * len(self.mask)
        pairs = zip(guide.values.flatten().tolist(), guide.valid.flatten().tolist(), strict=True)
        return [guide.texts[index] if is_valid else "" for index, is_valid in pairs]

    def rows_with(self, name: str) -> Tensor:
        """Returns bool (batch,): whether the named guide is valid anywhere in each sample."""
        if name not in self.guides:
            return self.mask.new_zeros(len(self.mask), dtype=torch.bool)
        return self.guides[name].valid.flatten(1).amax(1) > 0

    def paste(self, fill: Tensor) -> Tensor:
        """Composites a fill with the intact pixels.

        Args:
            fill: (batch, 3, height, width).

        Returns:
            A tensor of that shape: `fill` in the hole, and `picture` elsewhere.
        """
        return torch.where(self.mask > 0, fill, self.picture)


@dataclass(frozen=True)
class Overview:
    """All of an image's damage and its surroundings, downscaled to one scene on the CPU."""

    scene: Scene
    from_image: np.ndarray
    """The homography from the image's (x, y) to the scene's."""
    size: tuple[int, int]
    """The image's height and width."""


def scatter_to_batch(values: Tensor, sample_mask: Tensor) -> Tensor:
    """Returns a batch with `values` at the samples in `sample_mask`, and zeros elsewhere."""
    return values.new_zeros(len(sample_mask), *values.shape[1:]).index_put((sample_mask,), values)
