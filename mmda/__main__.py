"""``python -m mmda`` is the ``mmda`` command."""

import sys

from mmda.cli.main import main

sys.exit(main())
