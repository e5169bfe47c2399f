PYTHON ?= python3
VENV ?= .venv

.PHONY: demo test lint qgis-plugin

demo: $(VENV)/.installed
	$(VENV)/bin/rsclust kmeans sample_data/scene.tif -k 8 -o output/map.tif --overwrite

test: $(VENV)/.installed-test
	$(VENV)/bin/pytest -q -n auto --dist worksteal

lint: $(VENV)/.installed-test $(VENV)/.installed-lint
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

qgis-plugin:
	$(PYTHON) qgis_plugin/make_zip.py dist/rsclust_qgis.zip

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install -q -e .
	touch $@

$(VENV)/.installed-%: $(VENV)/.installed
	$(VENV)/bin/pip install -q -e ".[$*]"
	touch $@
