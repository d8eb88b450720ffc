#!/usr/bin/env bash
# Installs mmda into new environments outside the checkout, and uses it there as a newcomer would.
# Arguments: any of pip-wheel, pip-git, uv-wheel, uv-git and official (default: all).
# The git forms install the last commit. `official` is the last OpenMMLab releases, with mmda by --no-deps.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
python=${PYTHON:-python3}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

wheel() {
    mkdir source
    cp -r "$checkout"/{mmda,configs,LICENSE,README.md,pyproject.toml,setup.py} source
    env/bin/pip wheel -q --no-deps -w wheels ./source >&2
    rm -r source
    echo wheels/*.whl
}

install() {
    case $1 in
    pip-wheel) env/bin/pip install -q --no-compile "$(wheel)" ;;
    pip-git) env/bin/pip install -q --no-compile "git+file://$checkout" ;;
    uv-wheel) uv pip install -q --python env "$(wheel)" ;;
    uv-git) uv pip install -q --python env "git+file://$checkout" ;;
    official)
        needs=$(env/bin/python -c 'import sys, tomllib
print(*(n for n in tomllib.load(sys.stdin.buffer)["project"]["dependencies"] if "onedl" not in n))' <"$checkout/pyproject.toml")
        # shellcheck disable=SC2086  # MMEngine 0.10 resolves mmdet:: configs through pkg_resources
        env/bin/pip install -q --no-compile $needs 'setuptools<80' mmengine==0.10.7 mmcv-lite==2.1.0 mmdet==3.3.0
        env/bin/pip install -q --no-deps "$(wheel)"
        ;;
    *) echo "There is no form $1." >&2 && exit 2 ;;
    esac
    # The repair that `mmda doctor` gives on a machine without libGL.
    env/bin/python -c 'import cv2' 2>/dev/null || env/bin/pip install -q --force-reinstall --no-deps 'opencv-python-headless<4.13'
}

use() {
    mmda doctor
    mmda demo --out demo --iters 2
    mmda adapt --source demo/data/source.json --target demo/data/target --preset cpu --iters 2 --out run
    test -s run/report.html
    mmda train mcd/two_moons --work-dir moons --cfg-options train_cfg.max_iters=2
}

[ $# -gt 0 ] || set -- pip-wheel pip-git uv-wheel uv-git official
for form; do
    echo "== $form"
    mkdir "$form" && cd "$form"
    "$python" -m venv env
    install "$form"
    PATH=$PWD/env/bin:$PATH use
    cd .. && rm -rf "$form"
done
echo "Passed: $*"
