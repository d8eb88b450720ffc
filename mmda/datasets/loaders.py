"""Data loaders for training and for detection."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
import torch
from torch.utils._pytree import tree_map_only

from mmda.datasets.branch import Branch, round_up
from mmda.datasets.examples import ExampleBranch
from mmda.images import fitted, open_image, resize
from mmda.structures import Batch, Sample, View

T = TypeVar('T')


def to_sample(pixels: np.ndarray, scale: tuple[int, int], divisor: int, number: int = 0) -> Sample:
    """Resize and pad [H, W, 3] uint8 RGB ``pixels``, as MMDetection's test pipeline does."""
    size = fitted(np.array(pixels.shape[:2]), scale)
    canvas = np.zeros((1, *round_up(size, divisor), 3), np.uint8)
    canvas[0, : size[0], : size[1]] = resize(pixels, size)
    return Sample(
        View(torch.from_numpy(canvas), torch.from_numpy(size)[None].float(), None), pixels.shape[:2], number
    )


class DualBranch:
    """Item i is this rank's ``parts`` batches for iteration i, each with one view per domain.

    Batches are numbered across ranks and parts, so two ranks see what one rank with two parts sees.
    """

    def __init__(
        self,
        branches: Mapping[str, Branch | ExampleBranch],
        classes: Sequence[str],
        length: int,
        seed: int,
        parts: int = 1,
        rank: int = 0,
        ranks: int = 1,
    ) -> None:
        self.branches, self.metainfo = branches, {'classes': tuple(classes)}
        self.length, self.seed, self.parts, self.rank, self.ranks = length, seed, parts, rank, ranks

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, iteration: int) -> list[Batch]:
        first = (iteration * self.ranks + self.rank) * self.parts
        return [self._batch(number) for number in range(first, first + self.parts)]

    def _batch(self, number: int) -> Batch:
        made = {domain: branch.batch(number) for domain, branch in self.branches.items()}
        return Batch(
            {domain: view for domain, (view, _) in made.items()},
            [file for _, files in made.values() for file in files],
            int(np.random.SeedSequence([self.seed, number]).generate_state(1)[0]),
        )


class Samples:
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


def _pinned(tensor: torch.Tensor) -> torch.Tensor:
    pinned = torch.empty_like(tensor, pin_memory=True)
    pinned.numpy()[...] = tensor.numpy()  # torch's own copy would start a pool of threads in each worker
    return pinned


class Loader:
    """Yields the items of ``dataset`` that ``sampler`` names, made ahead by ``workers`` threads.

    Decoding and resizing release Python's lock. Unlike processes, threads need no shared memory, cannot
    outlive a run, and are not killed under it by a signal to the whole job.
    """

    def __init__(self, dataset: Any, sampler: Any, workers: int) -> None:
        self.dataset, self.sampler, self.workers = dataset, sampler, workers
        self._gpu = torch.cuda.current_device() if torch.cuda.is_available() else None

    def __len__(self) -> int:
        return len(self.sampler)

    def item(self, number: int) -> Any:
        """One item, in pinned memory if there is a GPU."""
        if self._gpu is None:
            return self.dataset[number]
        with torch.cuda.device(self._gpu):
            return tree_map_only(torch.Tensor, _pinned, self.dataset[number])

    def __iter__(self) -> Generator[Any, None, None]:
        return ahead(self.item, self.sampler, self.workers)


def ahead(make: Callable[[int], T], numbers: Iterable[int], workers: int) -> Generator[T, None, None]:
    """``make(number)`` for each number in order, from threads that stay two items each ahead."""
    if not workers:
        yield from map(make, numbers)
        return
    pool, coming = ThreadPoolExecutor(workers), deque[Future[T]]()
    try:
        for number in numbers:
            coming.append(pool.submit(make, number))
            if len(coming) > 2 * workers:
                yield coming.popleft().result()
        while coming:
            yield coming.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
