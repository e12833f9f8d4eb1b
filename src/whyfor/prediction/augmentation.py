"""Counterfactual augmentation: change an attribute, and require the same representation.

After Mahajan, Tople and Sharma (2021), "Domain generalization using causal matching".
"""

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import functional

from whyfor.errors import DataError, OptionError, choose
from whyfor.prediction.penalty import Batch, Penalty, Strength, widen

Transform = Callable[[Tensor], Tensor]


class Paired(Penalty):
    """Penalises the distance between each row and a partner that should look the same.

    `on="features"` divides by the features' spread, which the network could otherwise shrink.
    """

    def __init__(self, strength: Strength, on: str) -> None:
        super().__init__(strength)
        self.uses_features = choose("on", on, ("outputs", "features")) == "features"

    def distance(self, batch: Batch, outputs: Tensor, features: Tensor | None) -> Tensor:
        if not self.uses_features or features is None:
            return (batch.outputs - outputs).square().sum(dim=1).mean()
        own = batch.representation()
        other = widen(features).reshape(own.shape)
        spread = (own.var(dim=0, correction=0) + other.var(dim=0, correction=0)).sum()
        return (own - other).square().sum(dim=1).mean() / spread.clamp_min(1e-12) * batch.scale


class Counterfactual(Paired):
    """Moves the loss onto a changed copy of each row, and pairs the copy with the original.

    The originals stay out of the loss: a network that could tell them from the copies would
    learn the attribute from them.
    """

    usual = 0.3
    applies_strength = True

    @abstractmethod
    def copies(self, batch: Batch) -> Tensor:
        """The batch's inputs with an attribute changed."""

    def measure(self, batch: Batch) -> Tensor:
        with torch.no_grad():
            copies = self.copies(batch)
        outputs, features = batch.rerun(copies)
        moved = batch.losses_of(outputs).mean() - batch.losses.mean()
        return moved + self.chosen_strength() * self.distance(batch, outputs, features)


class Augmentation(Counterfactual):
    """Each transform takes a batch of inputs, and changes one attribute and nothing else.

    One that is not random, such as swapping two colours, is applied to a random half of the
    rows. Applying it to all would only reverse the attribute's tie to the label.
    """

    def __init__(
        self,
        transforms: Transform | Sequence[Transform],
        strength: Strength = None,
        *,
        on: str = "outputs",
    ) -> None:
        super().__init__(strength, on)
        listed = tuple(transforms) if isinstance(transforms, list | tuple) else (transforms,)
        if not listed or not all(map(callable, listed)):
            raise OptionError(
                "Pass a function from a batch of inputs to changed inputs, or several."
            )
        self.transforms: tuple[Transform, ...] = listed
        self._fixed: dict[int, bool] = {}

    def copies(self, batch: Batch) -> Tensor:
        inputs = batch.original_inputs()
        for position, transform in enumerate(self.transforms):
            changed = _apply(transform, inputs)
            # A random transform may repeat itself by chance, so keep asking until it differs.
            if self._fixed.get(position, True):
                self._fixed[position] = torch.equal(changed, _apply(transform, inputs))
            if self._fixed[position]:
                half = torch.rand(len(inputs), *[1] * (inputs.ndim - 1), device=inputs.device) < 0.5
                changed = torch.where(half, changed, inputs)
            inputs = changed
        return inputs


def _apply(transform: Transform, inputs: Tensor) -> Tensor:
    changed = transform(inputs.clone())
    if not isinstance(changed, Tensor) or changed.shape != inputs.shape:
        got = tuple(changed.shape) if isinstance(changed, Tensor) else type(changed).__name__
        raise DataError(
            f"A transform must return a tensor of shape {tuple(inputs.shape)}, not {got}."
        )
    return changed.to(inputs.dtype)


def swap_channels(images: Tensor) -> Tensor:
    """Reverses the order of the colour channels."""
    return images.flip(1)


def random_rotation(degrees: float) -> Transform:
    """Turns each square image by its own angle, up to `degrees` either way."""

    def rotate(images: Tensor) -> Tensor:
        angles = (2 * torch.rand(len(images), device=images.device) - 1) * math.radians(degrees)
        cos, sin = angles.cos(), angles.sin()
        turns = torch.stack([cos, -sin, 0 * cos, sin, cos, 0 * cos], dim=1).view(-1, 2, 3)
        grid = functional.affine_grid(turns.to(images), list(images.shape), align_corners=False)
        return functional.grid_sample(images, grid, align_corners=False)

    return rotate
