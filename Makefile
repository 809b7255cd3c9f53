PYTHON ?= $(shell tools/find-python)
ARGS ?=
RUN_ARGS ?=
EXPERIMENT ?= baseline

NO_PYTHON := cotstudy needs Python 3.11, 3.12 or 3.13, and none is on the PATH. Install one, or name it with PYTHON=/path/to/python
BIN := .venv/bin/python -m
COTSTUDY := $(BIN) cotstudy
EXPERIMENTS := $(filter-out demo,$(basename $(notdir $(wildcard experiments/*.yaml))))
# Roughly the shortest first, so that an evening gives the most answers.
ABLATIONS := seeds exemplars wording trace faithfulness shots guided formats calculator self-consistency models
THINKING_STUDY := difficulty budget-ending
# `make demo` imports these runs from experiments/*.cotstudy. Each report bears its runs' owner's name.
DEMO_OWNER := cotstudy-a3e1c5
HINT_DEMO_OWNER := cotstudy-75d051

# Named by content, so that only a real change of the pins or of the folder installs again.
STAMP = .venv/.$(1)-$(firstword $(shell (pwd; cat $(2)) | cksum))
INSTALLED := $(call STAMP,installed,requirements.txt pyproject.toml)
DEV_INSTALLED := $(call STAMP,dev,requirements-dev.txt)

.DEFAULT_GOAL := help
.PHONY: help all demo quick ablations thinking-study setup compare report ui test test-slow lint bench $(EXPERIMENTS)

help: ## Show this help
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  make %-14s %s\n", $$1, $$2}' Makefile
	@printf '  make %-14s %s\n' NAME 'Run, compare and report one of: $(EXPERIMENTS)'
	@printf '\nARGS="--limit 20" narrows a study. RUN_ARGS="--memory 5GiB" goes to the run alone.\n'

all: baseline ## The whole study: three GPT-2 sizes, two prompts, 500 problems

demo: $(INSTALLED) ## Open the report of a real study of a thinking model. It downloads no model
	$(COTSTUDY) import experiments/demo.cotstudy
	$(COTSTUDY) report demo --owner $(HINT_DEMO_OWNER)
	$(COTSTUDY) import experiments/difficulty.cotstudy
	$(COTSTUDY) report difficulty --owner $(DEMO_OWNER) --by friends
	@$(BIN) webbrowser "file://$(CURDIR)/reports/difficulty-by-$(DEMO_OWNER)-split-by-friends/report.html"

quick: $(INSTALLED) ## The whole study on GPT-2 small and a few problems
	@$(MAKE) --no-print-directory baseline ARGS="--model openai-community/gpt2 --limit 12"

ablations: ## The ablations that ship, which take hours
	@echo 'In full, the $(words $(ABLATIONS)) ablations take a few hours on two cores.'
	@echo 'Ctrl-C is safe, and the same command resumes. ARGS="--limit 20" gives a first look.'
	@$(MAKE) --no-print-directory $(ABLATIONS)

thinking-study: ## Where thinking pays for SmolLM3-3B, and how a budget should end, in int8
	@echo 'This takes about 1.5 hours on two recent cores, and downloads 6 GB. Ctrl-C is safe, and the same command resumes.'
	@$(MAKE) --no-print-directory $(THINKING_STUDY) RUN_ARGS="--dtype int8 $(RUN_ARGS)"

$(EXPERIMENTS): $(INSTALLED)
	$(COTSTUDY) run $@ $(ARGS) $(RUN_ARGS)
	$(COTSTUDY) compare $@ $(ARGS)
	$(COTSTUDY) report $@ $(ARGS)

compare: $(INSTALLED) ## Compare the runs of EXPERIMENT (by default, baseline)
	$(COTSTUDY) compare $(EXPERIMENT) $(ARGS)

report: $(INSTALLED) ## Write the report of EXPERIMENT to reports/
	$(COTSTUDY) report $(EXPERIMENT) $(ARGS)

ui: $(INSTALLED) ## Serve the MLflow UI
	$(COTSTUDY) ui $(ARGS)

setup: $(INSTALLED) ## Install into .venv (every other target does this itself)

test: $(DEV_INSTALLED) ## Run the tests, except the slow ones
	$(BIN) pytest -m 'not slow' $(ARGS)

test-slow: $(DEV_INSTALLED) ## Run the slow tests: servers, browsers, kills and real models
	$(BIN) pytest -m slow $(ARGS)

lint: $(DEV_INSTALLED) ## Run ruff and mypy, and check the layers
	$(BIN) ruff check . && $(BIN) ruff format --check . && $(BIN) mypy
	.venv/bin/lint-imports --no-logo

bench: $(DEV_INSTALLED) ## Measure the fast engine against its peers
	$(BIN) tools.bench $(ARGS)

.venv/bin/python:
	$(or $(PYTHON),$(error $(NO_PYTHON))) -m venv .venv

$(INSTALLED): | .venv/bin/python
	$(BIN) pip install -r requirements.txt -e . && rm -f .venv/.installed-* && touch $@

$(DEV_INSTALLED): | $(INSTALLED)
	$(BIN) pip install -r requirements-dev.txt && rm -f .venv/.dev-* && touch $@
