"""The whole job on synthetic data, in a few minutes."""

from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image

from mmda.apis.prediction import predict
from mmda.apis.training import adapt
from mmda.datasets.synthetic import write_pair
from mmda.drawing import save_jpeg, sheet
from mmda.evaluation.signs import CONFIDENT
from mmda.evaluation.voc import hits_and_false_alarms
from mmda.files import PathLike
from mmda.images import open_image
from mmda.progress import say
from mmda.readers.domains import load
from mmda.readers.predictions import read_predictions
from mmda.readers.spec import Spec

_SHOWN = 5  # the first validation images, whatever the models make of them


class Demo(NamedTuple):
    """The result of :func:`demo`."""

    metrics: dict[str, dict[str, Any]]  # by method, as in metrics.json, with the counts at a score of 0.5
    picture: Path


def demo(
    out: PathLike | None = None, *, iters: int = 500, seed: int = 0, pretrained: PathLike | None = None
) -> Demo:
    """Draw a clear-to-fog pair, train source-only and ``uadan_teacher`` for ``iters`` each, and compare them.

    ``out`` is by default a new folder under ``work_dirs``. ``pretrained`` is as for :func:`mmda.adapt`.
    """
    unused = (folder for n in count(1) if not (folder := Path('work_dirs', f'demo_{n}')).exists())
    out = Path(out or next(unused))
    say('The data is synthetic: drawn cars and people, clear for the source and in drawn fog for the target.')
    write_pair(data := out / 'data')
    metrics, rows = {}, []
    for method in ('source_only', 'uadan_teacher'):
        say(f'\nMethod: {method}')
        run = adapt(
            data / 'source.json',
            data / 'target',
            out / method,
            val=data / 'val.json',
            method=method,
            preset='cpu',
            iters=iters,
            seed=seed,
            pretrained=pretrained,
            resume=True,
            cfg_options={'data.scale': (240, 160)},
        )
        assert run.metrics is not None
        truth, found = read_predictions(
            out / method / 'predictions.json', load(Spec(str(data / 'val.json'))), '', {}
        )
        hits, false_alarms = hits_and_false_alarms(truth, found.above(CONFIDENT))
        metrics[method] = run.metrics | {
            'found': int(hits.sum()),
            'objects': len(truth.labels),
            'false_alarms': false_alarms,
        }
        predict(run.model, sorted((data / 'val').iterdir())[:_SHOWN], out / method / 'shown')
        pictures = [
            Image.fromarray(open_image(file).pixels)
            for file in sorted((out / method / 'shown' / 'images').iterdir())
        ]
        rows.append((f'{method}: {run.metrics["AP50"]:.1f} AP50 in synthetic fog', pictures))
    save_jpeg(sheet(rows), picture := out / 'before_after.jpg')
    return Demo(metrics, picture)
