"""Ranking models without target labels."""

from pathlib import Path
from statistics import geometric_mean
from typing import Any, NamedTuple

import mmda.register  # noqa: F401
from mmda.apis.arguments import Paths, data_sets
from mmda.apis.detecting import detect_on
from mmda.config import load_config
from mmda.engine.checkpoints import list_checkpoints
from mmda.errors import InputError
from mmda.evaluation.scoring import score
from mmda.evaluation.signs import Signs
from mmda.hardware import default_device
from mmda.models.model_file import load_model
from mmda.progress import track
from mmda.readers.domains import Data, load_domains
from mmda.runner.watching import MOST_IMAGES, look_at
from mmda.weights import read_weights

_TINY, _FEW = 1e-3, 0.1  # boxes per image: a class that is never found costs much, but not everything


class Candidate(NamedTuple):
    """One model file or checkpoint."""

    file: Path
    merit: float  # what they are ranked by; it has no meaning outside one ranking
    signs: Signs
    ap50: float | None  # with validation data, which the ranking never sees


class Selection(NamedTuple):
    """The result of :func:`select`. A regret is the best AP50 among the candidates minus that of one."""

    ranking: list[Candidate]  # the chosen one first
    regret: float | None
    regret_of_last: float | None  # of taking the last that was given


def merit(signs: Signs) -> float:
    """The geometric mean over the classes of support over mass to the power 3/4.

    With support for the right boxes and mass for all, that is precision to the power 3/4 times recall to the
    power 1/4, up to the number of objects. More weight on recall would favour a spray of unsure boxes.
    """
    return geometric_mean(
        (own + _TINY) / (signs.mass[name] + _FEW) ** 0.75 for name, own in signs.support.items()
    )


def _files(path: Path) -> list[Path]:
    """A file itself, a run's checkpoints and model, or the models of the runs in a comparison."""
    if not path.is_dir():
        return [path]
    files = [*reversed(list_checkpoints(path)), *path.glob('model.safetensors')]
    if not (files := files or sorted(path.glob('*/seed_*/model.safetensors'))):
        raise InputError(f'{path} holds no model or checkpoint. Give the folder of a run or comparison.')
    return files


def _data(files: list[Path], target: Paths | None, val: Paths | None) -> Data:
    """The first run's, with the sets that are given in place of its own."""
    config = files[0].parent / 'config.py'
    if not (target or config.exists()):
        raise InputError(f'{files[0]} is not in the folder of its run. Give the images with --target.')
    own: dict[str, Any] = dict(load_config(config).data) if config.exists() else {}
    own.update(val=data_sets(val), target=data_sets(target) or own['target'])
    return Data(**own)


def select(runs: Paths, *, target: Paths | None = None, val: Paths | None = None) -> Selection:
    """Rank detectors by their behaviour on up to 256 unlabelled target images.

    Args:
        runs: Model files, checkpoints, or the folders of runs or comparisons. Oracles are left out.
        target: By default the first run's.
        val: Labelled target data, used only to report what the choice has cost.
    """
    files = list(dict.fromkeys(file for spec in data_sets(runs) for file in _files(Path(spec['path']))))
    metas = {file: read_weights(file)['meta'] for file in files}
    for file, meta in metas.items():
        if 'detector' not in meta or meta['classes'] != metas[files[0]]['classes']:
            raise InputError(f'{file} is not a detector with the classes of the others. Leave it out.')
    files = [f for f in files if 'Oracle' not in metas[f].get('provenance', {}).get('methods', ())] or files
    data = _data(files, target, val)
    domains = load_domains(data, {'val'}, {'target'}, metas[files[0]]['classes'])
    domains.require_usable()

    def examine(file: Path) -> Candidate:
        model, truth = load_model(file), domains.sets.get('val')
        signs = look_at(
            model.net.to(default_device()), domains.sets['target'], model.classes, model.scale, MOST_IMAGES
        )
        ap50 = score(truth, detect_on(model, truth.paths), data.metric)['AP50'] if truth else None
        return Candidate(file, merit(signs), signs, ap50)

    candidates = [examine(file) for file in track(files, 'Models', len(files))]
    ranking = sorted(reversed(candidates), key=lambda own: -own.merit)  # of equals, the later one
    scores = [own.ap50 for own in (ranking[0], candidates[-1], *ranking) if own.ap50 is not None]
    return (
        Selection(ranking, max(scores) - scores[0], max(scores) - scores[1])
        if scores
        else Selection(ranking, None, None)
    )
