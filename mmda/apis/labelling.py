"""``predict`` with a model that classifies or segments."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mmda.datasets.examples import Inputs, Queries
from mmda.datasets.loaders import Loader
from mmda.drawing import draw_mask, output_names, refuse_inputs_within, save_jpeg, save_mask
from mmda.errors import InputError
from mmda.evaluation.labels import write_labels
from mmda.files import write_json
from mmda.images import open_image
from mmda.models.model_file import SavedModel
from mmda.progress import track
from mmda.readers.labelling import read_for
from mmda.readers.predictions import relative_names
from mmda.readers.spec import Spec
from mmda.records import Examples

_WORKERS = 4


def _inputs(task: str, specs: Sequence[Spec]) -> Examples:
    parts = [read_for(task, spec, labelled=False) for spec in specs]
    if len(parts) == 1:
        return parts[0]
    if any(part.arrays is not None for part in parts):
        raise InputError('An .npz file must be the only input. Predict on one at a time.')
    names, first = np.unique(np.concatenate([part.names for part in parts]), return_index=True)
    return Examples(parts[0].title, names, np.concatenate([part.digests for part in parts])[first])


def label(model: SavedModel, specs: Sequence[Spec], out: Path) -> Path:
    """Write and return ``out/predictions.json``. Segmentation also fills ``out/masks`` and ``out/images``."""
    examples, result = _inputs(model.net.task, specs), out / 'predictions.json'
    names, per_pixel = list(examples.names), model.net.task == 'segmentation'
    if examples.arrays is None:
        names = relative_names(
            names, specs[0].path if len(specs) == 1 and Path(specs[0].path).is_dir() else None
        )
    queries = Queries(Inputs(examples, model.scale, model.crop), model.classes, per_pixel)
    batches = track(Loader(queries, range(len(queries)), _WORKERS), 'Predicting', len(queries))
    answers = (model.net.val_step(query)[0] for query in batches)
    if not per_pixel:
        write_labels(result, names, model.classes, list(answers))
        return result

    for folder in ('masks', 'images'):
        refuse_inputs_within(out / folder, examples.names)
    if (out / 'masks').exists() and not result.exists():
        raise InputError(f'{out / "masks"} exists, and may hold true masks. Choose another --out.')
    files = output_names(relative_names(list(examples.names)), '.png')
    listing = [{'name': name, 'mask': f'masks/{file}'} for name, file in zip(names, files, strict=True)]
    write_json(result, {'classes': model.classes, 'predictions': listing})
    for answer, path, file in zip(answers, examples.names, files, strict=True):
        save_mask(answer.labels[0, 0], out / 'masks' / file)
        save_jpeg(
            draw_mask(open_image(path).pixels, answer.labels[0, 0]), out / 'images' / file.with_suffix('.jpg')
        )
    return result
