PYTHON ?= python3
VENV ?= .venv
DATA = $(or $(CEMAT_DATA),data)
BIN = $(VENV)/bin
INSTALLED = $(VENV)/.installed

MULTI30K = https://raw.githubusercontent.com/multi30k/dataset/master/data/task1/raw
MUSE = https://dl.fbaipublicfiles.com/arrival/dictionaries
CORPUS = $(foreach split,train val test_2016_flickr,$(foreach code,en de fr,$(split).$(code).gz))

.PHONY: install demo test lint data

install: $(INSTALLED)

$(INSTALLED): setup.cfg constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet -c constraints.txt -e '.[all,dev]'
	touch $@

demo: $(INSTALLED)
	$(BIN)/cemat demo

test: $(INSTALLED)
	$(BIN)/pytest

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Downloads what recipes/multi30k.yaml reads, unless it is there already.
data:
	@fetch() { [ -e "$$2" ] || [ -e "$$2.gz" ] || { echo "$$1"; \
	  curl --fail --silent --show-error --location --retry 3 --create-dirs -o "$$2.part" "$$1" \
	  && mv "$$2.part" "$$2"; }; }; \
	for name in $(CORPUS); do fetch "$(MULTI30K)/$$name" "$(DATA)/multi30k/$$name" || exit 1; done; \
	for name in en-de.txt de-en.txt en-fr.txt; do fetch "$(MUSE)/$$name" "$(DATA)/muse/$$name" || exit 1; done
