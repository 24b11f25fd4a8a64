PYTHON ?= python3
VENV ?= .venv
DATA = $(or $(CEMAT_DATA),data)
BIN = $(VENV)/bin
INSTALLED = $(VENV)/.installed

MULTI30K = https://raw.githubusercontent.com/multi30k/dataset/master/data/task1/raw
MUSE ?= https://dl.fbaipublicfiles.com/arrival/dictionaries
KYTEA ?= http://www.phontron.com/kytea/download/model/jp-0.4.7-1.mod.gz
MRASP ?= http://lf3-nlp-opensource.bytetos.com/obj/nlp-opensource/emnlp2020/mrasp/pretrain/dataset
RECIPE = recipes/paper.yaml
CORPUS = $(foreach split,train val test_2016_flickr,$(foreach code,en de fr,$(split).$(code).gz))

# A shell function: fetch URL FILE, unless the file is there already.
FETCH = fetch() { [ -e "$$2" ] || [ -e "$$2.gz" ] || { echo "$$1"; \
  curl --fail --silent --show-error --location --retry 3 --create-dirs -o "$$2.part" "$$1" \
  && mv "$$2.part" "$$2"; }; }

export CEMAT_CONSUMERS ?= $(CURDIR)/.consumers

.PHONY: install demo test quick lint schemas gpu consumers data paper-data paper

install: $(INSTALLED)

$(INSTALLED): setup.cfg constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet -c constraints.txt -e '.[all,dev]'
	@# Only for tests. It pins an old sentencepiece, and runs on ours.
	$(BIN)/pip install --quiet --no-deps opustrainer==0.5
	touch $@

demo: $(INSTALLED)
	$(BIN)/cemat demo

test: $(INSTALLED)
	OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= $(BIN)/pytest --numprocesses 2 --dist loadgroup

# The tests that need no training, cluster or wheel.
quick: $(INSTALLED)
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 -m 'not slow'

schemas: $(INSTALLED)
	for kind in recipe training; do $(BIN)/cemat schema $$kind > docs/schemas/$$kind.json; done

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Checks a machine's GPU, with no data or network. It needs the extras `pipeline`, `translate` and
# `huggingface`. DEVICE=cpu rehearses it on a machine that has none.
DEVICE = cuda
gpu: export PYTHONPATH := .:benchmarks:$(PYTHONPATH)
gpu:
	$(PYTHON) benchmarks/small_fit.py --device $(DEVICE)
	$(PYTHON) -m unittest tests.trainer.test_attention tests.trainer.test_device
	$(PYTHON) benchmarks/train_speed.py $(if $(filter cpu,$(DEVICE)),tiny,big)

# The toolkits that the tests load exports in. fairseq does not run on Python 3.11.
consumers:
	$(PYTHON) -m venv $(CEMAT_CONSUMERS)/marian
	$(CEMAT_CONSUMERS)/marian/bin/pip install --quiet pymarian==1.12.42
	micromamba create --yes --quiet --prefix $(CEMAT_CONSUMERS)/fairseq --channel conda-forge \
	  fairseq=0.12.3 'pytorch=*=cpu*'

# Downloads what recipes/multi30k.yaml reads, unless it is there already.
data:
	@$(FETCH); \
	for name in $(CORPUS); do fetch "$(MULTI30K)/$$name" "$(DATA)/multi30k/$$name" || exit 1; done; \
	for name in en-de.txt de-en.txt en-fr.txt; do fetch "$(MUSE)/$$name" "$(DATA)/muse/$$name" || exit 1; done

# PC32, if given, is links to the archive's parts, in order, to use in place of those under MRASP.
PAPER = recipes/paper.py --data '$(DATA)' --mrasp '$(MRASP)' --kytea '$(KYTEA)' \
  $(foreach url,$(PC32),--link '$(url)')

paper-data:
	@$(PYTHON) $(PAPER)

# FLAGS=--check downloads nothing large. RECIPE=recipes/paper-news.yaml reads News Crawl.
paper: $(INSTALLED)
	@$(BIN)/python $(PAPER) $(RECIPE) \
	  --out $(or $(OUT),out/$(basename $(notdir $(RECIPE)))) $(FLAGS)
