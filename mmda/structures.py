"""The tensors that pass between the loader, the detector and the engine.

Shapes are fixed: B images, and N slots per image of which ``valid`` marks the ones in use. Boxes are
float32 (x1, y1, x2, y2) in pixels of the resized image. Classes count from 0; background is the last.
"""

from typing import NamedTuple, Protocol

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


Views = dict[str, View]


class Batch(NamedTuple):
    """The input of one iteration."""

    views: Views  # 'source' and 'target', as far as the methods read them
    files: list[str]  # for error messages


class Sample(NamedTuple):
    """One image to detect on."""

    view: View
    size: tuple[int, int]  # height and width before resizing
    number: int  # position in its data set


class Phase(NamedTuple):
    """One forward pass, backward pass and optimiser step. An iteration has one or more."""

    name: str
    methods: tuple[str, ...]
    trains: tuple[str, ...] = ('',)  # prefixes of the names of the parameters to update


class Trainable(Protocol):
    """All that the engine knows about a model."""

    def views(self, views: Views) -> Views:
        """The loader's views plus any derived from them, made once per iteration."""

    def plan(self, iteration: int) -> tuple[Phase, ...]:
        """The phases of an iteration, counted from 0."""

    def trained_by(self, phase: Phase) -> list[Parameter]:
        """The parameters that ``phase`` may update."""

    def losses(self, views: Views, phase: Phase) -> dict[str, Tensor]:
        """Scalars with the same keys on every call. ``'loss'`` is minimised; all are logged."""

    def update(self, done: int, total: int) -> None:
        """Called after each iteration, with ``done`` of ``total`` finished."""
