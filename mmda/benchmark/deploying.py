"""Times what users do with a finished run, from files to files."""

import io
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from mmdet.apis import DetInferencer

from mmda import apis
from mmda.benchmark.timing import Options, alternate, milliseconds, row, spread
from mmda.datasets.synthetic import write_pair
from mmda.hardware import default_device


def _run_on(preset: str, folder: Path, images: int, options: Options) -> Path:
    """The folder of a run of one iteration. Its target is ``images`` PNG files of 1280x720."""
    write_pair(folder, (1, images, 0), size=(720, 1280))
    settings = {
        'train_dataloader.cache_gb': 0,
        'watch.looks': 0,
        'data.source': 'source.json',
        'data.target': 'target',
    }
    return apis.train(
        f'source_only/preset_{preset}',
        folder / 'run',
        data_root=folder,
        cfg_options=settings | {'train_cfg.max_iters': 1} | (options or {}),
    ).model.parent


def time_folder(
    preset: str, images: int, folder: Path, repeats: int, options: Options = None
) -> list[dict[str, Any]]:
    """``predict`` and the stock ``DetInferencer``. Each opens the same weights, and saves its results."""
    run = _run_on(preset, folder, images, options)
    config, weights = map(str, apis.export(run, folder / 'plain'))

    def stock(draw: bool) -> None:
        with redirect_stdout(io.StringIO()):
            inferencer = DetInferencer(
                config, weights, str(default_device()), palette='random', show_progress=False
            )
            saving = {'out_dir': str(folder / 'stock'), 'no_save_pred': False, 'no_save_vis': not draw}
            inferencer(str(folder / 'target'), pred_score_thr=0.5, **saving)

    rows = []
    for name, draw in (('drawn', True), ('not drawn', False)):
        ours = partial(apis.predict, run, folder / 'target', folder / 'ours', draw=draw)
        sides: dict[str, Callable[[], Any]] = {'mmda': ours, 'stock_default': partial(stock, draw)}
        rows.append({'method': name, **row(**alternate(sides, repeats, least_on_gpu=1))})
    return rows


def time_calls(preset: str, folder: Path, repeats: int, options: Options = None) -> list[dict[str, Any]]:
    """Each call in a process that has imported mmda. The report shows six images."""
    run, models = _run_on(preset, folder, 6, options), []
    calls: dict[str, Callable[[], Any]] = {
        'load': lambda: models.append(apis.load(run)),
        'first prediction': lambda: models.pop()(folder / 'target' / '000.png'),
        'export': partial(apis.export, run, folder / 'plain'),
        'report': partial(apis.report, run),
    }
    if find_spec('onnxruntime'):
        calls['export to ONNX'] = partial(apis.export, run, folder / 'onnx', format='onnx')
    rounds = [[milliseconds(call, 1) for call in calls.values()] for _ in range(repeats + 1)]
    return [
        {'method': name, **row(mmda=spread(list(times)))}
        for name, times in zip(calls, zip(*rounds, strict=True), strict=True)
    ]
