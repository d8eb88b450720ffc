"""Data loaders for training and for detection."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from mmda.datasets.branch import Branch, round_up
from mmda.errors import InputError
from mmda.images import fitted, open_image, resize
from mmda.structures import Batch, Sample, View


def to_sample(pixels: np.ndarray, scale: tuple[int, int], divisor: int, number: int = 0) -> Sample:
    """Resize and pad [H, W, 3] uint8 RGB ``pixels``, as MMDetection's test pipeline does."""
    size = fitted(np.array(pixels.shape[:2]), scale)
    canvas = np.zeros((1, *round_up(size, divisor), 3), np.uint8)
    canvas[0, : size[0], : size[1]] = resize(pixels, size)
    return Sample(
        View(torch.from_numpy(canvas), torch.from_numpy(size)[None].float(), None), pixels.shape[:2], number
    )


class DualBranch(Dataset):
    """Item i is this rank's whole batch for iteration i: one view from each domain's branch.

    A file that went bad since it was checked gives its error as the item, so that a worker's traceback
    does not bury the message.
    """

    def __init__(
        self, branches: Mapping[str, Branch], classes: Sequence[str], length: int, rank: int, ranks: int
    ) -> None:
        self.branches, self.metainfo = branches, {'classes': tuple(classes)}
        self.length, self.rank, self.ranks = length, rank, ranks

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, iteration: int) -> Batch | InputError:
        number = iteration * self.ranks + self.rank
        try:
            parts = {domain: branch.batch(number) for domain, branch in self.branches.items()}
        except InputError as error:
            return error
        return Batch(
            {domain: view for domain, (view, _) in parts.items()},
            [f for _, files in parts.values() for f in files],
        )


class Samples(Dataset):
    """Single images to detect on."""

    def __init__(
        self, paths: Sequence[str], classes: Sequence[str], scale: tuple[int, int], divisor: int
    ) -> None:
        self.paths, self.metainfo, self.scale, self.divisor = (
            paths,
            {'classes': tuple(classes)},
            scale,
            divisor,
        )

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, number: int) -> Sample:
        return to_sample(open_image(self.paths[number]).pixels, self.scale, self.divisor, number)


def _as_it_is(item: Any) -> Any:
    return item


def make_loader(dataset: Dataset, order: Iterable[int], workers: int) -> DataLoader:
    """Yields the items at ``order``. It leaves torch's global random stream alone."""
    return DataLoader(
        dataset,
        batch_size=None,
        sampler=order,
        num_workers=min(
            workers, len(os.sched_getaffinity(0)) if hasattr(os, 'sched_getaffinity') else workers
        ),
        collate_fn=_as_it_is,
        pin_memory=torch.cuda.is_available(),
        generator=torch.Generator(),
    )
