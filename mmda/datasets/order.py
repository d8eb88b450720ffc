"""Which examples make up each batch of a domain."""

import zlib
from functools import lru_cache

import numpy as np


class Order:
    """Batch ``number`` is a function of the seed, the domain's name and that number alone.

    So domains are shuffled independently, and workers, ranks and resumed runs need no shared state.

    Args:
        groups: [I] a number per example. Examples are batched with others of their group.
        domain: Its name.
        seed: Of the run.
        batch_size: Examples per batch.
        flip: The chance of mirroring one.
    """

    def __init__(self, groups: np.ndarray, domain: str, seed: int, batch_size: int, flip: float) -> None:
        self.groups, self.batch_size, self.flip = groups, batch_size, flip
        self._entropy, self._batches = (seed, zlib.crc32(domain.encode())), -(-len(groups) // batch_size)
        self._epoch = lru_cache(2)(self._shuffle)

    def _shuffle(self, epoch: int) -> np.ndarray:
        random = np.random.default_rng([*self._entropy, 0, epoch])
        order = random.permutation(len(self.groups))
        order = order[np.argsort(self.groups[order], kind='stable')]
        return random.permutation(np.resize(order, (self._batches, self.batch_size)))

    def chosen(self, number: int) -> np.ndarray:
        """The examples [B] of a batch. An epoch shows every one."""
        epoch, position = divmod(number, self._batches)
        return self._epoch(epoch)[position]

    def mirrored(self, number: int) -> np.ndarray:
        """[B]: which of them to mirror."""
        return np.random.default_rng([*self._entropy, 1, number]).random(self.batch_size) < self.flip
