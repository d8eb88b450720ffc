#!/usr/bin/env bash
# Usage: tools/dist_test.sh CONFIG CHECKPOINT GPUS [options of tools/test.py]
exec "$(dirname "$0")/torchrun.sh" "${3:?the number of processes}" test.py "$1" "$2" "${@:4}"
