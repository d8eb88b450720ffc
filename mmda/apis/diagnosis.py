"""What is installed, and how to repair it. Nothing heavy is imported until it has been checked."""

import platform
import sys
from importlib import import_module, metadata
from shlex import quote
from typing import NamedTuple

from mmda import __version__
from mmda.compat import stand_in_active

_PIP = f'{quote(sys.executable)} -m pip'
# Each import name, and the packages that provide it. They overwrite each other's files.
_PROVIDERS = {
    'torch': ('torch',),
    'torchvision': ('torchvision',),
    'mmengine': ('onedl-mmengine', 'mmengine', 'mmengine-lite'),
    'mmcv': ('onedl-mmcv', 'onedl-mmcv-lite', 'mmcv', 'mmcv-lite', 'mmcv-full'),
    'mmdet': ('onedl-mmdetection', 'mmdet'),
}


class Problem(NamedTuple):
    """Why the install is broken, and the shell command that repairs it."""

    cause: str
    repair: str


class Diagnosis(NamedTuple):
    """The result of :func:`doctor`. The install works if there are no ``problems``."""

    facts: dict[str, str]
    problems: list[Problem]


def _installed(*names: str) -> dict[str, str]:
    return {name: found.version for name in names for found in list(metadata.distributions(name=name))[:1]}


def _import_failure(module: str) -> str | None:
    try:
        import_module(module)
    except Exception as error:  # a mismatched binary can raise anything
        return ' '.join(f'{type(error).__name__}: {error}'.split())[:300]
    return None


def _opencv_problem(failure: str) -> Problem:
    version = next(iter(_installed('opencv-python-headless', 'opencv-python').values()), None)
    desktop = any(library in failure for library in ('libGL', 'libgthread', 'libglib', 'libxcb'))
    cause = (
        "OpenCV's desktop build needs libGL and other libraries that this machine lacks"
        if desktop
        else 'OpenCV does not load'
    )
    pin = f'=={version}' if version else ''
    return Problem(
        f'{cause} ({failure}).', f'{_PIP} install --force-reinstall --no-deps opencv-python-headless{pin}'
    )


def _import_problems() -> list[Problem]:
    problems = []
    if failure := _import_failure('cv2'):
        problems.append(_opencv_problem(failure))
    if failure := _import_failure('torch'):
        problems.append(
            Problem(
                f'torch does not load ({failure}).', f'{_PIP} install --force-reinstall torch torchvision'
            )
        )
    elif failure := _import_failure('torchvision.ops'):
        version = sys.modules['torch'].__version__
        release, _, build = version.partition('+')
        index = f' --index-url https://download.pytorch.org/whl/{build}' if build else ''
        cause = f'torchvision is missing, or was not built for torch {version} ({failure}).'
        problems.append(
            Problem(cause, f'{_PIP} install --force-reinstall torch=={release} torchvision{index}')
        )
    if not problems and (failure := _import_failure('mmda.register')):
        wanted = ' '.join(_PROVIDERS[name][0] for name in ('mmengine', 'mmcv', 'mmdet'))
        problems.append(
            Problem(f'MMDetection does not load ({failure}).', f'{_PIP} install --force-reinstall {wanted}')
        )
    return problems


def _device_facts() -> dict[str, str]:
    from mmda.hardware import default_device, device_name, precision_name
    from mmda.ops.native import can_capture

    device = default_device()
    return {
        'device': f'{device.type} ({device_name(device)})',
        'precision': f'{precision_name("auto", device)} in training, float32 in prediction',
        'ops': 'Triton NMS and RoIAlign, in CUDA graphs'
        if can_capture(device)
        else "torchvision's NMS and a sparse RoIAlign, eager",
        'mmcv ops': 'supplied by torchvision' if stand_in_active() else 'compiled',
    }


def doctor() -> Diagnosis:
    """Versions, device, precision and ops, and each fault of the install with its repair."""
    facts, problems = {'mmda': __version__, 'python': platform.python_version()}, []
    for module, packages in _PROVIDERS.items():
        found = _installed(*packages)
        named = (version if name == module else f'{version} ({name})' for name, version in found.items())
        facts[module] = ', '.join(named) or 'not installed'
        if len(found) > 1:
            repair = f'{_PIP} uninstall -y {" ".join(found)} && {_PIP} install {packages[0]}'
            problems.append(
                Problem(f'{" and ".join(found)} are mixed: each overwrites the files of {module}.', repair)
            )
    problems = problems or _import_problems()
    return Diagnosis(facts if problems else facts | _device_facts(), problems)
