#!/usr/bin/env bash
# Usage: tools/dist_train.sh CONFIG GPUS [options of tools/train.py]
exec "$(dirname "$0")/torchrun.sh" "${2:?the number of processes}" train.py "$1" "${@:3}"
