"""Watches a run on unlabelled target images, and keeps its last healthy model in case it collapses."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

import msgspec
import torch
from mmengine.dist import master_only
from mmengine.hooks import Hook

from mmda.datasets.branch import Branch
from mmda.engine.hooks import BEFORE_THE_TIMER
from mmda.evaluation.signs import Look, Signs, judge, measure
from mmda.files import PathLike, read_json, write_json
from mmda.models.detector import DAFasterRCNN
from mmda.models.model_file import load_for_prediction, save_model
from mmda.models.resnet import Folder
from mmda.records import ImageSet
from mmda.structures import Boxes, View
from mmda.weights import read_weights

MOST_IMAGES = 256
_BATCH = 2
_LEAST_INTERVAL = 50  # iterations


class Watch(msgspec.Struct, forbid_unknown_fields=True):
    """The ``watch`` section of a config."""

    looks: Annotated[int, msgspec.Meta(ge=0)] = 10  # in a run; 0 for none
    roll_back: bool = True  # whether a run that adapts and ends collapsed delivers its last healthy model


def look_at(
    net: DAFasterRCNN, images: ImageSet, classes: Sequence[str], scale: tuple[int, int], count: int
) -> Signs:
    """The signs of ``net``, which is in eval mode, on up to ``count`` of ``images``: always the same ones."""
    images, fold = ImageSet(images.title, images.paths, images.sizes), Folder()
    divisor = net.data_preprocessor.pad_size_divisor
    plain, mirrored = (Branch(images, 'watched', 0, scale, divisor, _BATCH, flip) for flip in (0, 1))

    def detect(view: View) -> Boxes:
        found = net.detect(View(view.images.to(net.device), view.sizes.to(net.device), None), fold)
        return Boxes(*(field.cpu() for field in found))

    def pairs() -> Iterator[tuple[Boxes, Boxes]]:
        for number in range(-(-min(count, len(images)) // _BATCH)):
            second = detect(view := mirrored.batch(number)[0])
            x1, y1, x2, y2 = second.xyxy.unbind(-1)
            width = view.sizes[:, 1:]
            yield (
                detect(plain.batch(number)[0]),
                second._replace(xyxy=torch.stack([width - x2, y1, width - x1, y2], -1)),
            )

    return measure(pairs(), classes)


def read_looks(folder: PathLike) -> list[Look]:
    """Those that the run in ``folder`` has recorded."""
    file = Path(folder, 'signs.json')
    return read_json(file, list[Look], "a run's signs") if file.exists() else []


class WatchHook(Hook):
    """Writes ``signs.json`` and, if the run may be rolled back, ``healthy.safetensors``.

    It leaves no trace in the weights. The sample grows with the run, so a short run pays little.
    """

    priority = BEFORE_THE_TIMER

    def __init__(self, target: ImageSet, watch: Watch) -> None:
        self.target, self.watch = target, watch

    def before_train(self, runner: Any) -> None:
        self.looks = [look for look in read_looks(runner.work_dir) if look.iteration <= runner.iter]

    @master_only
    def after_train_iter(
        self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        interval = max(_LEAST_INTERVAL, runner.max_iters // self.watch.looks)
        if not (self.every_n_train_iters(runner, interval) or self.is_last_train_iter(runner)):
            return
        runner.train_loop.drain()  # a diverged run has another message
        count = min(max(runner.max_iters // 25, _BATCH), MOST_IMAGES)
        signs = look_at(runner.model.eval(), self.target, runner.domains.classes, runner.data.scale, count)
        runner.model.train()
        look = judge(runner.iter + 1, signs, self.looks)
        runner.logger.info(f'On the target: {look}')
        if look.state == 'healthy' and self.watch.roll_back:
            save_model(
                self._healthy(runner), runner.model.deploy(), runner.description | {'iter': look.iteration}
            )
        self.looks.append(look)
        write_json(Path(runner.work_dir, 'signs.json'), self.looks)

    def _healthy(self, runner: Any) -> Path:
        return Path(runner.work_dir, 'healthy.safetensors')

    def deliver(self, runner: Any) -> dict[str, Any]:
        """If the run ended collapsed, put its last healthy model back. Returns notes for its provenance."""
        looks = read_looks(runner.work_dir)
        if not looks or looks[-1].state != 'collapsed':
            return {}
        text = f'At the end of the run, {looks[-1].reason}.'
        if not (self.watch.roll_back and any(look.state == 'healthy' for look in looks)):
            return {'collapse': f'{text} The model is the last one all the same.'}
        content = read_weights(self._healthy(runner))
        load_for_prediction(runner.model, content, self._healthy(runner))
        done = content['meta']['iter']
        return {
            'collapse': f'{text} The model is the last healthy one, from iteration {done}.',
            'delivered': done,
        }
