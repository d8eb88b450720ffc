"""Unsupervised domain adaptation for MMDetection's Faster R-CNN.

Importing this package loads neither torch nor OpenMMLab, so that ``mmda doctor`` works on a broken
install. The functions of :mod:`mmda.apis` are also available here, as ``mmda.adapt`` and so on.
"""

import os
from importlib import import_module
from typing import Any

from mmda.compat import install_stand_in

__version__ = '0.1.0'

os.environ.setdefault('OPENCV_FFMPEG_LOGLEVEL', '-8')
os.environ.setdefault('OPENCV_LOG_LEVEL', 'FATAL')  # its messages about bad images name no file; ours do
install_stand_in()


def __getattr__(name: str) -> Any:
    apis = import_module('mmda.apis')
    if name not in apis.__all__:
        raise AttributeError(f"module 'mmda' has no attribute {name!r}")
    return getattr(apis, name)
