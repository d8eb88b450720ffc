PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test faults lint manual

install: .venv/.installed

.venv/.installed: pyproject.toml setup.py
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -e '.[dev]'
	@# OpenCV's desktop build needs libGL, which servers often lack. This is the repair that `mmda doctor` gives.
	$(BIN)/python -c 'import cv2' 2>/dev/null || \
		$(BIN)/pip install --force-reinstall --no-deps "$$($(BIN)/pip freeze | grep '^opencv-python-headless==')"
	touch $@

demo: install
	$(BIN)/mmda demo

test: install
	$(BIN)/pytest -n 2 --dist worksteal

faults: install
	MMDA_KILLS=20 $(BIN)/pytest -s tests/test_faults.py

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

manual: install
	$(BIN)/python tools/manual.py
	$(BIN)/mkdocs build
