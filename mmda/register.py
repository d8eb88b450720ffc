"""Importing this registers all of mmda with MMDetection. Configs name it in ``custom_imports``."""

import mmda.methods
import mmda.models.detector
import mmda.models.labeller
import mmda.runner  # noqa: F401
