"""The detector, and the fixed-shape functions that run its stock modules."""

import io
import warnings
from contextlib import redirect_stdout

# On import, MMDetection announces optional packages that mmda does not use.
with warnings.catch_warnings(action='ignore'), redirect_stdout(io.StringIO()):
    import mmdet.datasets
    import mmdet.engine
    import mmdet.evaluation
    import mmdet.models  # noqa: F401
