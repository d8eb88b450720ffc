#!/usr/bin/env bash
# Runs a script of this folder in several processes, for dist_train.sh and dist_test.sh.
# NNODES, NODE_RANK, MASTER_ADDR and PORT set up several machines, as in MMDetection.
set -euo pipefail
exec "${PYTHON:-python}" -m torch.distributed.run \
    --nnodes "${NNODES:-1}" --node-rank "${NODE_RANK:-0}" --nproc-per-node "$1" \
    --master-addr "${MASTER_ADDR:-127.0.0.1}" --master-port "${PORT:-29500}" \
    "$(dirname "$0")/$2" "${@:3}" --launcher pytorch
