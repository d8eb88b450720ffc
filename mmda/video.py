"""Reading and writing video, a frame at a time. Frames are uint8 RGB [H, W, 3]."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np

from mmda.errors import InputError, MmdaError
from mmda.files import written_whole

SUFFIXES = ('.mp4', '.m4v', '.mov', '.avi', '.mkv', '.webm', '.mpg', '.mpeg', '.wmv')


class Video:
    """Iterate over it once for its frames. ``length`` is the number that the file declares, or 0."""

    def __init__(self, path: str) -> None:
        self._capture = cv2.VideoCapture(os.path.abspath(path), cv2.CAP_FFMPEG)
        read, self._first = self._capture.read()
        if not read:
            raise InputError(f'{path}: empty, cut short or not a video. Replace or remove it.')
        self.rate = self._capture.get(cv2.CAP_PROP_FPS) or 25  # frames per second
        self.length = max(0, int(self._capture.get(cv2.CAP_PROP_FRAME_COUNT)))
        self.size = self._first.shape[:2]

    def __iter__(self) -> Iterator[np.ndarray]:
        read, frame = True, self._first
        while read:
            yield cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)
            read, frame = self._capture.read()
        self._capture.release()

    @contextmanager
    def copy_to(self, path: Path) -> Iterator[Callable[[np.ndarray], object]]:
        """Yields a function that adds a frame to an MPEG-4 file of this video's size and rate."""
        with written_whole(path, keep_suffix=True) as temporary:
            writer = cv2.VideoWriter(
                str(temporary), cv2.VideoWriter.fourcc(*'mp4v'), self.rate, self.size[::-1]
            )
            if not writer.isOpened():
                raise MmdaError(f'{path} cannot be written as MPEG-4. Pass --no-draw.')
            try:
                yield lambda frame: writer.write(cv2.cvtColor(frame, cv2.COLOR_RGB2BGR))
            finally:
                writer.release()
