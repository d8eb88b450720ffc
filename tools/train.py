#!/usr/bin/env python
"""The same as ``mmda train``."""

import sys

from mmda.cli.main import main

if __name__ == '__main__':
    sys.exit(main(['train', *sys.argv[1:]]))
