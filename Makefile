# Each target makes the environment that it needs. Python 3.11 or later is the only other requirement.
PYTHON ?= python3
SHARED = $(or $(VOXFACTOR_SHARED),../shared)
SPEECH = $(foreach set,background background-wild background-words,$(SHARED)/speech/$(set)/all.csv)
# The two settings keep glibc from giving back and clearing the same memory at every step.
TRAIN = MALLOC_MMAP_THRESHOLD_=1000000000 MALLOC_TRIM_THRESHOLD_=4000000000 .venv/bin/python -m
BENCH = env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE .venv-bench/bin/python

.PHONY: demo test test-lowest lint oracles bench bench-accuracy bench-paper background network detector lock

demo: .venv-demo/ready
	@.venv-demo/bin/voxfactor demo
	@echo; echo "The command is in .venv-demo/bin; to put it on your path: source .venv-demo/bin/activate"

test: .venv/ready
	.venv/bin/pytest --numprocesses 2 --dist loadfile

test-lowest: .venv-lowest/ready
	VOXFACTOR_REQUIRE= .venv-lowest/bin/pytest @tests/quick.txt tests/test_embedding.py

lint: .venv/ready
	.venv/bin/ruff format --check .
	.venv/bin/ruff check .
	.venv/bin/mypy
	.venv/bin/lint-imports

# Adds the test oracles that are large or need a C compiler, and PyTorch.
oracles: .venv/ready
	.venv/bin/pip install --quiet --constraint requirements.lock --group oracles torch==2.13.0

bench: .venv-bench/ready
	$(BENCH) benchmarks/run.py $(ONLY)

bench-accuracy: .venv-bench/ready
	$(BENCH) benchmarks/accuracy.py $(METHOD)

bench-paper: .venv/ready
	.venv/bin/python benchmarks/mfa_paper.py
	.venv/bin/python benchmarks/eigenvoice_paper.py

# Retrains the background model that ships in the package. Its finished stages are kept in build/background.
background: .venv/ready
	.venv/bin/python scripts/train_background.py $(SHARED) build/background

# Retrains the speaker network, or resumes its training, and then puts it into the background model.
network: oracles
	$(TRAIN) voxfactor.training.distillation $(SPEECH) \
		--noise $(SHARED)/acoustics/noise --teacher $(SHARED)/models/campplus.onnx \
		--work build/network --out build/network/network.onnx
	mkdir -p build/background
	cp build/network/network.onnx build/background
	rm -f build/background/cohorts.pickle build/background/new-*.pickle
	$(MAKE) background

# Retrains the bundled speech detector. Delete build/background and run `make background` after it.
detector: oracles
	$(TRAIN) voxfactor.training.detection $(SPEECH) \
		--noise $(SHARED)/acoustics/noise --work build/detector --out src/voxfactor/models/detector.onnx

lock: .venv/ready
	.venv/bin/pip install --quiet uv
	.venv/bin/uv pip compile pyproject.toml --extra dask --extra embedding --extra plots --group dev --group oracles --universal \
		--python-version 3.11 --no-annotate --custom-compile-command "make lock" --quiet -o requirements.lock

.venv-demo/ready: pyproject.toml
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/pip install --quiet --editable .
	touch $@

.venv/ready: pyproject.toml requirements.lock
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --upgrade "pip>=25.1"
	.venv/bin/pip install --quiet --constraint requirements.lock --group dev --editable ".[dask,embedding,plots]"
	touch $@

# The oldest release that pyproject.toml allows of each of our own dependencies.
.venv-lowest/ready: pyproject.toml
	$(PYTHON) -m venv --clear .venv-lowest
	.venv-lowest/bin/pip install --quiet uv
	.venv-lowest/bin/uv pip install --quiet --python .venv-lowest --resolution lowest-direct --editable ".[dask,embedding,plots]"
	.venv-lowest/bin/uv pip install --quiet --python .venv-lowest hypothesis onnx pandas pytest pytest-xdist
	touch $@

.venv-bench/ready: pyproject.toml benchmarks/requirements.txt
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/pip install --quiet --requirement benchmarks/requirements.txt --editable ".[dask,embedding]"
	touch $@
