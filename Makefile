# make demo    create a virtual environment, install biocv and run the demo
# make test    also install R and the matching rpy2, and run every test: test-python and test-r
# make docs    build the manual into docs/_build/html
# make lint    check style, types and the order of imports
#
# R_FROM=system uses the R on PATH, or else installs Debian's. R_FROM=conda creates an environment
# with conda-forge's R 4.5 and rpy2. BIOCV_DATA is the directory of the real data files.

CONDA ?= $(firstword $(shell command -v micromamba; command -v mamba; command -v conda; true))
R_PROGRAM := $(shell command -v R; true)
# conda's R works only with conda's rpy2, so an R on PATH that conda installed is not "system".
SYSTEM_R := $(if $(wildcard $(dir $(R_PROGRAM))../conda-meta),,$(R_PROGRAM))
R_FROM ?= $(if $(SYSTEM_R),system,$(if $(CONDA),conda,system))
PYTEST_ARGS ?= -n 2 --dist worksteal

env_system := .venv
env_conda := .venv-conda
ENV := $(or $(env_$(R_FROM)),$(error R_FROM must be system or conda; got '$(R_FROM)'))
ACTIVATE := PATH="$(CURDIR)/$(ENV)/bin:$$PATH"
R_CHECK := build/r-$(R_FROM)

# $(call install,ENVIRONMENT,REQUIREMENT). uv is faster, but only pip reads pip's mirror settings.
install = $(1)/bin/uv pip install --quiet --compile-bytecode --python $(1)/bin/python --editable '$(2)' \
	|| { $(1)/bin/python -m ensurepip && $(1)/bin/python -m pip install --editable '$(2)'; }

.PHONY: demo test test-python test-r setup docs lint clean

demo: .venv/has-biocv
	.venv/bin/biocv demo -o demo

test: test-python test-r

test-python: setup
	$(ACTIVATE) python -m pytest $(PYTEST_ARGS)

# `R CMD build` runs the vignette, and `R CMD check` the tests. A note or a warning is a failure.
# The profile names an empty repository, or the check would download CRAN's index.
test-r: setup
	rm -rf $(R_CHECK) && mkdir -p $(R_CHECK)/src/contrib && touch $(R_CHECK)/src/contrib/PACKAGES
	echo 'options(repos = sapply(c("CRAN", "BioCsoft", "BioCann", "BioCexp"),' \
		'function(name) "file://$(CURDIR)/$(R_CHECK)"))' > $(R_CHECK)/profile.R
	cd $(R_CHECK) && export $(ACTIVATE) LC_ALL=C.UTF-8 _R_CHECK_FORCE_SUGGESTS_=false \
		R_PROFILE_USER="$$PWD/profile.R" \
		&& R CMD build "$(CURDIR)/R-package" && R CMD check --no-manual --no-vignettes biocv_*.tar.gz
	grep -x 'Status: OK' $(R_CHECK)/biocv.Rcheck/00check.log

setup: $(ENV)/has-tools
	$(ACTIVATE) python scripts/get_r.py

# A clean build each time: Sphinx warns only about the pages that it reads again.
docs: .venv/has-docs
	rm -rf docs/_build docs/generated
	.venv/bin/sphinx-build -M html docs docs/_build --fail-on-warning --quiet --jobs auto

lint: .venv/has-tools
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	.venv/bin/lint-imports --no-cache

clean:
	rm -rf .venv .venv-conda build demo docs/_build docs/generated

.venv/has-python: .python-version
	@scripts/create_environment.sh .venv
	@touch $@

.venv-conda/has-python: .python-version
	$(or $(CONDA),$(error R_FROM=conda needs micromamba, mamba or conda on PATH)) \
		create --yes --quiet --prefix "$(CURDIR)/.venv-conda" --override-channels -c conda-forge \
		python=$$(cat .python-version) pip uv r-base=4.5 rpy2 r-cluster r-clue r-fpc r-lpsolve \
		r-jsonlite r-knitr r-markdown r-processx r-seuratobject r-testthat r-withr
	@touch $@

.venv/has-biocv: pyproject.toml .venv/has-python
	$(call install,.venv,.)
	@touch $@

.venv/has-docs: pyproject.toml .venv/has-python
	$(call install,.venv,.[docs])
	@touch $@

.venv/has-tools .venv-conda/has-tools: %/has-tools: pyproject.toml %/has-python
	$(call install,$*,.[test])
	@touch $@
