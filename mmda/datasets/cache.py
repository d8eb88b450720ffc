"""Resized images kept on disk, since one GPU outruns a dozen cores that decode large PNG files."""

import hashlib
import os
import shutil
import threading
import time
from contextlib import suppress

import numpy as np

from mmda.files import cache_folder, stamp, written_whole
from mmda.images import open_image, resize

_FREE_BYTES = 10e9  # left on the disk, for checkpoints and other programs
_SHARES = 100  # a process takes this part of the limit between two looks at the folder


class ImageCache:
    """One raw file per image and size, written whole on first use. Ranks and runs share them.

    A changed image gets a new file. At the limit of ``gigabytes``, files that this run has not used go first,
    oldest first; when there are none, further images are simply not kept.
    """

    def __init__(self, gigabytes: float) -> None:
        self.folder, self.limit = cache_folder() / 'images', gigabytes * 1e9
        self._began, self._lock = time.time(), threading.Lock()
        self._room, self._full = 0.0, not gigabytes

    def resized(self, path: str, size: np.ndarray) -> np.ndarray:
        """The image as uint8 RGB [height, width, 3] of ``size``. It may be read-only."""
        key = f'1 {os.path.abspath(path)} {stamp(path)} {size.tolist()}'
        file = self.folder / hashlib.sha256(os.fsencode(key)).hexdigest()[:32]
        if self.limit:
            with suppress(OSError, ValueError):
                os.utime(file)
                return np.memmap(file, np.uint8, 'r', shape=(*size.tolist(), 3))
        pixels = resize(open_image(path).pixels, size)
        with suppress(OSError):  # a cache that cannot be written costs only time
            if self._reserve(pixels.nbytes):
                with written_whole(file) as temporary:
                    temporary.write_bytes(pixels.data)
        return pixels

    def _reserve(self, size: int) -> bool:
        with self._lock:
            if self._room < size and not self._full:
                self._room = self._make_room(max(size, self.limit / _SHARES))
                self._full = self._room < size
            self._room -= size
            return self._room >= 0

    def _make_room(self, wanted: float) -> float:
        """Free up to ``wanted`` bytes. Returns how many of them there are."""
        self.folder.mkdir(parents=True, exist_ok=True)
        held = sorted((s.st_mtime, s.st_size, file) for file in self.folder.iterdir() for s in _status(file))
        room = self.limit - sum(size for _, size, _ in held)
        room = min(room, shutil.disk_usage(self.folder).free - _FREE_BYTES)
        for used, size, file in held:
            if room >= wanted or used >= self._began - 1:  # a file's time is coarser than the clock's
                break
            file.unlink(missing_ok=True)
            room += size
        return min(room, wanted)


def _status(file: os.PathLike[str]) -> list[os.stat_result]:
    with suppress(FileNotFoundError):  # another process has just renamed or removed it
        return [os.stat(file)]
    return []
