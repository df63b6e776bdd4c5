PYTHON ?= python$(shell cat .python-version)
RUNS ?= runs
FLAGS ?=

BIN := .venv/bin
MMN := $(BIN)/mmn
# With an NVIDIA driver, install the CUDA libraries too, unless an empty CUDA_VISIBLE_DEVICES or -1 selects the CPU.
GPU := $(shell [ "$${CUDA_VISIBLE_DEVICES-0}" != "" ] && [ "$$CUDA_VISIBLE_DEVICES" != -1 ] \
  && nvidia-smi -L >/dev/null 2>&1 && echo gpu)
COMMA := ,
READY := .venv/installed$(GPU:%=-%)

.PHONY: help install demo test train-race train-race-tuned train-squad-mpcm train-squad2 \
  train-squad2-encoder tensorboard bench report ablations ensembles

help: ## List these targets
	@sed -n 's/^\([a-z0-9-]*\):.*## /\1\t/p' Makefile | expand -t 22

$(READY): setup.py
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev$(GPU:%=$(COMMA)%)]'
	@touch $@

install: $(READY) ## Set up .venv; every other target does this first

demo: $(READY) ## Train, score, export and ask both models on the built-in sample
	$(MMN) train --flagfile=experiments/demo_mmn.flags --run_dir=$(RUNS)/demo-mmn
	$(MMN) evaluate $(RUNS)/demo-mmn --data=sample:test
	$(MMN) export $(RUNS)/demo-mmn --output=$(RUNS)/demo-mmn/saved_model
	$(MMN) predict $(RUNS)/demo-mmn --question='Where does the otter live?' --option=Oslo --option=Lima --option=Riga \
	  --passage='The lynx lives in Oslo. The otter lives in Lima. The toad lives in Riga.'
	$(MMN) train --flagfile=experiments/demo_mpcm.flags --run_dir=$(RUNS)/demo-mpcm
	$(MMN) evaluate $(RUNS)/demo-mpcm --data=sample:test
	$(MMN) export $(RUNS)/demo-mpcm --output=$(RUNS)/demo-mpcm/saved_model
	$(MMN) predict $(RUNS)/demo-mpcm --question='What does the heron eat?' \
	  --passage='The stork eats figs every day. The heron eats green peas every day.'

test: $(READY) ## Lint, check types and the import order, run the tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(BIN)/pytest --numprocesses=2 --dist=loadfile

# A --run_dir among FLAGS is the directory that is exported, too.
run_dir = $(or $(patsubst --run_dir=%,%,$(lastword $(filter --run_dir=%,$(FLAGS)))),$(RUNS)/$(1))
define train
	$(MMN) train --flagfile=experiments/$(1).flags --run_dir=$(call run_dir,$(1)) $(FLAGS)
	$(MMN) export $(call run_dir,$(1)) --output=$(call run_dir,$(1))/saved_model
endef

train-race: $(READY) ## Train MMN on RACE with the paper's recipe; FLAGS=... adds flags
	$(call train,mmn_race)

train-squad-mpcm: $(READY) ## Train MPCM on SQuAD with the paper's recipe; FLAGS=... adds flags
	$(call train,mpcm_squad)

train-race-tuned: $(READY) ## Train MMN on RACE with the recipe of mmn-race
	$(call train,mmn_race_tuned)

train-squad2: $(READY) ## Fine-tune mpcm-squad on SQuAD 2.0, with the recipe of mpcm-squad2
	$(call train,mpcm_squad2)

train-squad2-encoder: $(READY) ## Train MPCM on a pretrained encoder and SQuAD 2.0; FLAGS=... adds flags
	$(call train,mpcm_squad2_encoder)

tensorboard: $(READY) ## Show all runs at http://localhost:6006
	$(BIN)/tensorboard --logdir=$(RUNS) --host=localhost

bench: $(READY) ## Time training and prediction against stock Keras and PyTorch; update docs/speed.md and the README
	$(BIN)/python -m experiments.bench $(FLAGS)

report: $(READY) ## Rebuild the tables and figures of docs/results.md from experiments/results
	$(BIN)/python -m experiments.report

ablations: $(READY) ## Train and record every ablation beside its full model; resumes
	$(BIN)/python -m experiments.sweep ablations --runs=$(RUNS) -- $(FLAGS)

ensembles: $(READY) ## Train and record the papers' ensembles of 9 and 5; resumes
	$(BIN)/python -m experiments.sweep ensembles --runs=$(RUNS) -- $(FLAGS)
