#!/usr/bin/env python
"""Tests and times mmda on this machine's GPU."""

import sys

from mmda.cli.check_gpu import main

if __name__ == '__main__':
    sys.exit(main())
