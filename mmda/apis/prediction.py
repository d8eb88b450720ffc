"""Predicting with a saved model, on images and video."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import count, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

import mmda.register  # noqa: F401
from mmda.apis.arguments import Paths, data_sets
from mmda.apis.detecting import Predictor
from mmda.apis.labelling import label
from mmda.apis.listing import Listing, expand, list_inputs
from mmda.datasets.loaders import ahead, to_sample
from mmda.drawing import draw_boxes, output_names, refuse_inputs_within, save_jpeg
from mmda.errors import InputError, did_you_mean
from mmda.files import PathLike, write_text
from mmda.hardware import default_device, keep_freed_memory
from mmda.images import open_image
from mmda.models.model_file import SavedModel, load_model
from mmda.progress import plain, say, track
from mmda.readers import seeds
from mmda.readers.predictions import write_predictions
from mmda.readers.spec import parse_specs
from mmda.records import Detections, ImageSet
from mmda.structures import Sample
from mmda.video import Video

_WORKERS = 4  # threads that decode, and as many that draw
_LABEL_FOLDERS = {'coco': None, 'yolo': 'labels', 'voc': 'Annotations'}


class _Frame(NamedTuple):
    name: str  # in predictions.json
    file: Path  # of its outputs, within their folders
    pixels: np.ndarray
    sample: Sample


@dataclass
class _Job:
    """Holds a batch of images at a time. Of the others it keeps the boxes alone."""

    model: SavedModel
    out: Path
    format: str
    draw: bool
    min_score: float
    batch_size: int
    names: list[str] = field(default_factory=list)
    sizes: list[tuple[int, int]] = field(default_factory=list)
    found: list[Detections] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._predictor = Predictor(self.model.net)

    def _frame(self, name: str, file: Path, pixels: np.ndarray) -> _Frame:
        divisor = self.model.net.data_preprocessor.pad_size_divisor
        return _Frame(name, file, pixels, to_sample(pixels, self.model.scale, divisor))

    def _skip(self, error: InputError) -> None:
        self.skipped.append(str(error))
        say(f'Skipped {error}')

    def _detect(self, frames: Iterator[_Frame]) -> Iterator[tuple[_Frame, Detections]]:
        """Records each frame's boxes, and yields those of ``min_score`` or more."""
        while batch := list(islice(frames, self.batch_size)):
            for frame, found in zip(batch, self._predictor([own.sample for own in batch]), strict=True):
                self.found.append(found._replace(owners=found.owners + len(self.names)))
                self.names.append(frame.name)
                self.sizes.append(frame.sample.size)
                self._write_labels(frame, sure := found.above(self.min_score))
                yield frame, sure

    def _write_labels(self, frame: _Frame, found: Detections) -> None:
        if self.format == 'yolo':
            write_text(
                self.out / 'labels' / frame.file.with_suffix('.txt'),
                seeds.yolo_text(found, frame.sample.size),
            )
        elif self.format == 'voc':
            text = seeds.voc_text(found, frame.sample.size, frame.name, self.model.classes)
            write_text(self.out / 'Annotations' / frame.file.with_suffix('.xml'), text)

    def _drawn(self, frame: _Frame, found: Detections) -> Image.Image:
        texts = [
            f'{self.model.classes[n]} {score:.2f}'
            for n, score in zip(found.labels, found.scores, strict=True)
        ]
        return draw_boxes(frame.pixels, found.xyxy, found.labels, texts)

    def images(self, listing: Listing) -> None:
        files = output_names(listing.files, '.jpg')

        def opened(number: int) -> _Frame | None:
            try:
                return self._frame(
                    listing.names[number], files[number], open_image(listing.images[number]).pixels
                )
            except InputError as error:
                self._skip(error)
                return None

        def draw(frame: _Frame, found: Detections) -> None:
            save_jpeg(self._drawn(frame, found), self.out / 'images' / frame.file)

        frames = track(ahead(opened, range(len(files)), _WORKERS), 'Detecting', len(files))
        drawings = deque[Future[None]]()
        with ThreadPoolExecutor(_WORKERS) as pool:
            for frame, found in self._detect(filter(None, frames)):
                if self.draw:
                    drawings.append(pool.submit(draw, frame, found))
                while len(drawings) > 2 * _WORKERS:
                    drawings.popleft().result()
            for drawing in drawings:
                drawing.result()

    def video(self, path: str, file: Path) -> None:
        try:
            clip = Video(path)
        except InputError as error:
            return self._skip(error)
        files = (file / f'{number:06}.jpg' for number in count())
        frames = (self._frame(own.as_posix(), own, pixels) for pixels, own in zip(clip, files, strict=False))
        with ExitStack() as stack:
            add = stack.enter_context(clip.copy_to(self.out / 'videos' / file)) if self.draw else None
            for frame, found in self._detect(track(frames, file.name, clip.length)):
                if add:
                    add(np.asarray(self._drawn(frame, found)))


def predict(
    model: PathLike,
    images: Paths,
    out: PathLike,
    *,
    image_root: PathLike | None = None,
    format: str = 'coco',
    draw: bool = True,
    draw_above: float = 0.5,
    batch_size: int = 1,
) -> Path:
    """Write ``out/predictions.json``, which is returned, and draw into ``out/images`` and ``out/videos``.

    A file that cannot be read is named in ``out/skipped.txt``, and the others go on. A model that classifies
    writes only the predictions. One that segments also writes ``out/masks``.

    Args:
        model: A run's folder, its ``model.safetensors``, or a checkpoint.
        images: Image or video files, folders, patterns such as ``photos/**/*.jpg``, or data sets.
        out: The folder to write to.
        image_root: Where a label file's image names start, if they are not found near it.
        format: ``yolo`` also writes ``out/labels``, and ``voc`` ``out/Annotations``: a file per image.
        draw: Whether to draw the boxes.
        draw_above: The least score of a box that is drawn or in those files. The JSON file has all.
        batch_size: Images that a detector takes at once. More are faster on a large GPU.
    """
    if batch_size < 1:
        raise InputError(f'--batch-size is {batch_size}; it must be at least 1.')
    if format not in _LABEL_FOLDERS:
        raise InputError(f'There is no format {format!r}. {did_you_mean(format, _LABEL_FOLDERS)}')
    specs, saved, out = parse_specs(data_sets(images, image_root), '', 'all'), load_model(model), Path(out)
    saved.net.to(default_device())
    if saved.net.task != 'detection':
        return label(saved, expand(specs), out)
    listing = list_inputs(specs)
    for folder in ('images', 'videos') * draw:
        refuse_inputs_within(out / folder, listing.images + listing.videos)
    if (folder_name := _LABEL_FOLDERS[format]) and any((out / folder_name).glob('*')):
        raise InputError(
            f'{out / folder_name} holds labels, which may be corrected ones. Choose another --out.'
        )
    if saved.net.device.type == 'cpu':
        keep_freed_memory()

    job = _Job(saved, out, format, draw, draw_above, batch_size)
    job.images(listing)
    for path, file in zip(listing.videos, output_names(listing.video_files, '.mp4'), strict=True):
        job.video(path, file)
    if not job.found:
        raise InputError(job.skipped[0])
    if format == 'yolo':
        write_text(
            out / 'labels' / 'classes.txt', ''.join(f'{" ".join(name.split())}\n' for name in saved.classes)
        )
    (out / 'skipped.txt').unlink(missing_ok=True)
    if job.skipped:
        write_text(out / 'skipped.txt', ''.join(f'{plain(line)}\n' for line in sorted(job.skipped)))
    seen = ImageSet('', job.names, np.array(job.sizes), saved.classes)
    ids = [listing.ids[name] for name in job.names] if listing.ids else []
    write_predictions(result := out / 'predictions.json', seen, Detections.join(job.found), job.names, ids)
    return result
