#!/usr/bin/env python
"""Times mmda beside stock MMDetection."""

import sys

from mmda.cli.benchmark import main

if __name__ == '__main__':
    sys.exit(main())
