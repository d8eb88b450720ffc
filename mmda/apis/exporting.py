"""Taking a trained detector out of mmda."""

from importlib.util import find_spec
from pathlib import Path

import mmda.register  # noqa: F401
from mmda.apis.arguments import Paths, data_sets
from mmda.deploy.plain import write_plain
from mmda.errors import InputError, did_you_mean
from mmda.files import PathLike
from mmda.images import open_image
from mmda.models.model_file import load_model
from mmda.readers.formats import read_unlabelled
from mmda.readers.spec import parse_specs

_FORMATS = 'mmdet', 'onnx'
_CHECKED = 8  # of the user's images


def export(
    model: PathLike, out: PathLike, *, format: str = 'mmdet', check_on: Paths | None = None
) -> list[Path]:
    """Write the detector alone, with no discriminator or teacher, and return the files.

    Args:
        model: A run's folder, its ``model.safetensors``, or a checkpoint.
        out: The folder to write to.
        format: ``mmdet`` for a stock config and weights, or ``onnx`` for one graph from pixels to boxes.
        check_on: Images on up to eight of which ONNX Runtime must also agree with PyTorch.
    """
    if format not in _FORMATS:
        raise InputError(f'There is no format {format!r}. {did_you_mean(format, _FORMATS)}')
    saved, out = load_model(model), Path(out)
    if saved.net.task != 'detection':
        raise InputError(f'{model} is for {saved.net.task}. Only detectors can be exported.')
    for method in saved.net.predicting_methods.values():
        raise InputError(
            f'{model} is not a plain Faster R-CNN: {method["type"]} changes its predictions with '
            'layers of its own. Use it through mmda, or train it without them (context=False).'
        )
    if format == 'mmdet':
        if (out / 'config.py').exists() and not (out / 'weights.pth').exists():
            raise InputError(f'{out} has a config.py that is not from an export. Choose another --out.')
        return write_plain(saved, out)
    if not (find_spec('onnx') and find_spec('onnxruntime')):
        raise InputError("ONNX export needs mmda's extra onnx. Run: pip install onnx onnxruntime")
    from mmda.deploy.onnx_file import write_onnx

    paths = [
        path for spec in parse_specs(data_sets(check_on), '', 'all') for path in read_unlabelled(spec).paths
    ]
    return write_onnx(saved, out, [open_image(path).pixels for path in paths[:_CHECKED]])
