"""The tensors that pass between the loader, the detector and the engine.

Shapes are fixed: B images, and N slots per image of which ``valid`` marks the ones in use. Boxes are
float32 (x1, y1, x2, y2) in pixels of the resized image. Classes count from 0; background is the last.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np
from torch import Tensor
from torch.nn import Parameter


class Boxes(NamedTuple):
    """Padded boxes. Unused slots hold finite values that must not be read."""

    xyxy: Tensor  # [B, N, 4]
    labels: Tensor  # [B, N] int64
    scores: Tensor  # [B, N] in 0..1
    valid: Tensor  # [B, N] bool


class View(NamedTuple):
    """Images of one domain, each in the top left corner of a shared canvas."""

    images: Tensor  # [B, H, W, 3] RGB in 0..255
    sizes: Tensor  # [B, 2] float32: height and width of each image within the canvas
    truth: Boxes | None  # None for target data: its labels never reach the model


class Labelled(NamedTuple):
    """Inputs of one domain, for classification or segmentation."""

    inputs: Tensor  # [B, H, W, 3] RGB in 0..255, or [B, 2] points
    labels: Tensor | None  # [B] or [B, H, W] int16, -1 where ignored; None for target data


Views = dict[str, Any]  # each a View for a detector, and a Labelled otherwise


class Batch(NamedTuple):
    """The input of one forward pass per phase. An iteration has one, or several whose gradients add up."""

    views: Views  # 'source' and 'target', as far as the methods read them
    files: list[str]  # for error messages
    seed: int = 0  # of the random draws in its first phase; later phases count on from it


class Sample(NamedTuple):
    """One image to detect on."""

    view: View
    size: tuple[int, int]  # height and width before resizing
    number: int  # position in its data set


class Query(NamedTuple):
    """A batch to classify, or one image to segment."""

    inputs: Tensor  # as in Labelled
    size: tuple[int, ...]  # height and width of the mask that is wanted
    numbers: np.ndarray  # [B] positions in their data set


class Labels(NamedTuple):
    """The answer to a Query."""

    numbers: np.ndarray
    labels: np.ndarray  # [3, B] or [3, B, H, W]: of the two classifiers together, the first, and the second
    scores: np.ndarray  # [B] or [B, H, W]: the probability of the joint label
    discrepancy: float  # the mean absolute difference of the two classifiers' probabilities


class Phase(NamedTuple):
    """One forward pass, backward pass and optimiser step. An iteration has one or more."""

    name: str
    methods: tuple[str, ...]
    trains: tuple[str, ...] = ('',)  # prefixes of the names of the parameters to update


class Trainable(Protocol):
    """All that the engine knows about a model."""

    def plan(self, iteration: int) -> tuple[Phase, ...]:
        """The phases of an iteration, counted from 0."""

    def trained_by(self, phase: Phase) -> list[Parameter]:
        """The parameters that ``phase`` may update."""

    def buffers(self) -> Iterator[Tensor]:
        """All that a forward pass may write to."""

    def running_statistics(self) -> list[Tensor]:
        """The flat buffers that each forward pass moves, and that ranks must average."""

    def losses(self, views: Views, phase: Phase) -> dict[str, Tensor]:
        """Scalars with the same keys on every call. ``'loss'`` is minimised; all are logged."""

    def update(self, done: int, total: int) -> None:
        """Called after each iteration, with ``done`` of ``total`` finished."""
