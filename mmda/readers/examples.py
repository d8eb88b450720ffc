"""Data for classification: class folders, ``.npz`` arrays, torchvision's digits and signs, and two moons."""

import hashlib
import os
import zipfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from mmda.errors import InputError
from mmda.readers.disk import walk
from mmda.readers.official import missing
from mmda.readers.spec import Spec
from mmda.readers.validation import check_images, require_usable
from mmda.records import Examples, ImageSet

MAX_ARRAY_BYTES = 16 << 30
_TORCHVISION = {'mnist': 'MNIST', 'usps': 'USPS', 'svhn': 'SVHN', 'gtsrb': 'GTSRB'}


def from_files(title: str, paths: Sequence[str], official: str | None = None) -> Examples:
    """Image files without labels, each decoded once."""
    if not paths:
        raise missing(title, official) if official else InputError(f'{title} holds no images.')
    images = check_images(ImageSet.unlabelled(title, paths))
    require_usable(images)
    return Examples(title, np.array(images.paths, object), images.digests)


def _from_arrays(title: str, arrays: Sequence[np.ndarray], values: np.ndarray | None) -> Examples:
    digests = [int.from_bytes(hashlib.sha256(array.tobytes()).digest()[:7]) for array in arrays]
    names = np.array([f'{title}[{number}]' for number in range(len(arrays))], object)
    held = np.fromiter(arrays, object, len(arrays))
    meanings = {} if values is None else {value: str(value) for value in np.unique(values).tolist()}
    return Examples(title, names, np.array(digests, np.int64), held, values, meanings)


def _class_folders(spec: Spec, labelled: bool) -> Examples:
    examples = from_files(
        spec.path, [spec.path] if os.path.isfile(spec.path) else walk(spec.path), spec.official
    )
    if not labelled:
        return examples
    parts = [Path(path).relative_to(spec.path).parts for path in examples.names]
    for path in (path for path, own in zip(examples.names, parts, strict=True) if len(own) < 2):
        raise InputError(f'{path} is in no class folder. Labelled images go into one folder per class.')
    names, values = np.unique([own[0] for own in parts], return_inverse=True)
    if {name.lower() for name in names} <= {'train', 'training', 'val', 'valid', 'validation', 'test'}:
        raise InputError(
            f'{spec.path} holds splits, not classes. Give one, such as {Path(spec.path, names[0])}.'
        )
    return replace(examples, values=values, meanings=dict(enumerate(names.tolist())))


def _split(spec: Spec) -> str:
    return spec.split or ('train' if spec.role == 'train' else 'test')


def _array(file: str, key: str) -> np.ndarray:
    try:
        with zipfile.ZipFile(file) as archive:
            held = {entry.filename.removesuffix('.npy'): entry for entry in archive.infolist()}
            if key not in held:
                raise InputError(
                    f'{file} has no array {key}, only {", ".join(held)}. Save it under that name.'
                )
            if held[key].file_size > MAX_ARRAY_BYTES:
                raise InputError(
                    f'{file}: {key} is over {MAX_ARRAY_BYTES >> 30} GiB. Save image files instead.'
                )
            with archive.open(held[key]) as stream:
                return np.lib.format.read_array(stream)
    except InputError:
        raise
    except Exception as error:  # zipfile, zlib and NumPy each have errors of their own
        raise InputError(f'{file} is not a readable .npz of numbers ({error}). Save it again.') from None


def _npz(file: str, split: str, labelled: bool, points: bool) -> Examples:
    x = _array(file, f'x_{split}')
    if points:
        usable = x.shape[1:] == (2,) and x.dtype.kind in 'iuf' and np.isfinite(x).all()
    else:
        usable = x.dtype == np.uint8 and x.ndim > 2 and x.shape[3:] in ((), (1,), (3,))
    if not (usable and x.size):
        wanted = 'finite numbers [N, 2]' if points else 'uint8 [N, H, W] or RGB [N, H, W, 3]'
        raise InputError(f'{file}: x_{split} is {x.dtype} {list(x.shape)}. Save it as {wanted}.')
    y = _array(file, f'y_{split}') if labelled else None
    if y is not None:
        whole = y.dtype.kind in 'biuf' and (np.abs(y) < 2**31).all() and (y % 1 == 0).all()
        if y.shape not in ((len(x),), (len(x), 1)) or not whole:
            raise InputError(f'{file}: y_{split} is {y.dtype} {list(y.shape)}. Save {len(x)} class numbers.')
        y = y.ravel().astype(np.int64)
    return _from_arrays(f'{file} ({split})', list(x.astype(np.float32) if points else x), y)


def _torchvision(spec: Spec, labelled: bool) -> Examples:
    import torchvision

    name, split = _TORCHVISION[str(spec.official)], _split(spec)
    option = {'train': split == 'train'} if name in ('MNIST', 'USPS') else {'split': split}
    try:
        dataset = getattr(torchvision.datasets, name)(spec.path, **option)
    except (RuntimeError, FileNotFoundError):
        ((key, value),) = option.items()
        raise InputError(
            f'{name} is missing. Put its arrays in {spec.path}.npz, or download it in Python with '
            f'torchvision.datasets.{name}({spec.path!r}, {key}={value!r}, download=True)'
        ) from None
    images, labels = zip(*((np.asarray(image), label) for image, label in dataset), strict=True)
    return _from_arrays(f'{spec.path} ({split})', images, np.array(labels, np.int64) if labelled else None)


def _moons(spec: Spec, labelled: bool) -> Examples:
    """300 points per class to train on, or 500 others to score, turned about the middle of the pattern."""
    from sklearn.datasets import make_moons

    is_val, angle = spec.role == 'val', np.radians(spec.rotation)
    points, labels = make_moons(1000 if is_val else 600, noise=0.05, random_state=2 * bool(angle) + is_val)
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    turned = ((points - (0.5, 0.25)) @ turn).astype(np.float32)
    return _from_arrays(
        f'synthetic moons at {spec.rotation:g} degrees', list(turned), labels if labelled else None
    )


def read_examples(spec: Spec, labelled: bool, points: bool = False) -> Examples:
    """One data set of images, or of ``points`` in the plane. Unless ``labelled``, no label is kept."""
    if spec.format == 'moons':
        return _moons(spec, labelled)
    beside = f'{spec.path}.npz' if spec.official else spec.path
    if beside.lower().endswith('.npz') and os.path.isfile(beside):
        return _npz(beside, _split(spec), labelled, points)
    if spec.official in _TORCHVISION:
        return _torchvision(spec, labelled)
    if not os.path.exists(spec.path):
        raise missing(spec.path, spec.official)
    if points:
        raise InputError(f'{spec.path}: points are read from .npz files.')
    return _class_folders(spec, labelled)
