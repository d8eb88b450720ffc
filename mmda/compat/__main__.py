"""``python -m mmda.compat SCRIPT [ARGS]`` runs a stock MMDetection script without a compiled mmcv."""

import runpy
import sys

if len(sys.argv) < 2:
    sys.exit(__doc__)
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name='__main__')
