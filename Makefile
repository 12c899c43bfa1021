define HELP
make demo               generate studies, preshuffle them and stream the result; ARGS=--help
make demo FILE=my.h5ad  stream your own file
make test               run the C and Python tests; ARGS go to pytest
make test-posix         run the C tests with only the calls that macOS has too
make test-arm           cross-compile the C tests for aarch64, and run them under emulation
make coverage           run most tests, and fail unless they reach 90% of the lines of src/
make faults             fail every allocation, read and write, where make test takes a sample
make bench              measure against other loaders; ARGS=--quick, counts or --help
make bench-arm          count the instructions of the NEON kernels under emulation
make gpu                run the tests and the benchmark that need a GPU; ARGS go to the latter
make gpu-kit            write gpu-kit/, which runs them on a machine with no network; needs micromamba
make fuzz               fuzz each parser for five minutes; ARGS="SECONDS TARGET..."
make fuzz-h5ad          change bytes of h5ad files, and count crashes and hangs; ARGS=--help
make tutorials          run the tutorials, and write their printed results and plots anew
make lint               run the static checks
make site               build the manual as a website, in build/site
make dist               build the sdist and a self-contained wheel in dist/; needs micromamba
make dist-check         build those, and try them and an install from git in clean environments
make dev                build in place, for PYTHONPATH=python, installing nothing
make clean              remove what was built in this checkout

All but the last two install what they need: system packages with apt-get, and Python
packages under ~/.cache/annfeed. PYTHON=/path/to/python chooses the interpreter, and
ANNFEED_ENVIRONMENT=/path/to/venv an environment that has annfeed and those packages already.
endef

WERROR ?= OFF

# Through the environment, a path needs no quoting whatever it holds.
export DEMO_FILE := $(value FILE)
unexport FILE

.PHONY: help demo test test-c test-python test-posix test-arm coverage faults bench bench-arm gpu gpu-kit fuzz fuzz-h5ad tutorials lint site dist dist-check dev clean
.NOTPARALLEL:

help:
	@:$(info $(HELP))

demo:
	@scripts/in-environment demo python -m examples.demo $(ARGS) $${DEMO_FILE:+-- "$$DEMO_FILE"}

test: test-c test-python

test-c:
	@scripts/in-environment test scripts/c-tests test -DANNFEED_PYTHON=ON -DANNFEED_WERROR=$(WERROR)

test-python:
	@scripts/system-packages git pkgconf
	@ANNFEED_BUILD=build/test scripts/in-environment test scripts/in-memory \
	    pytest -n auto --maxprocesses 8 --dist loadfile $(ARGS)

test-posix:
	@scripts/system-packages
	@scripts/in-memory scripts/c-tests posix -DANNFEED_POSIX=ON -DANNFEED_WERROR=$(WERROR)

test-arm:
	@scripts/in-memory scripts/arm-tests all -DANNFEED_WERROR=$(WERROR)

coverage:
	@scripts/in-environment test scripts/coverage $(ARGS)

faults:
	@scripts/system-packages
	@for test in test_faults_damage test_faults_each_call test_faults_each_step; do \
	    scripts/build faults $$test && ANNFEED_EVERY_FAULT=1 build/faults/$$test || exit; done

bench:
	@scripts/system-packages
	@scripts/build bench bench_ceilings -DANNFEED_TESTS=OFF
	@MINIMUM_PYTHON=3.12 scripts/in-environment peers python -m bench $(ARGS)

bench-arm:
	@scripts/arm-build arm bench_epochs -DCMAKE_BUILD_TYPE=Release
	@scripts/build bench bench_counter -DANNFEED_TESTS=OFF
	@scripts/in-environment demo python -m bench.arm $(ARGS)

gpu:
	@scripts/in-environment test pytest tests/python/loader/test_device.py
	@scripts/in-environment test python -m bench.training.device $(ARGS)

gpu-kit: dist
	@scripts/gpu-kit

fuzz:
	@scripts/fuzz $(ARGS)

fuzz-h5ad:
	@GLIBC_TUNABLES=glibc.malloc.tcache_count=0:glibc.malloc.perturb=165 \
	    scripts/in-environment test python tests/fuzz/change_h5ad.py $(ARGS)

tutorials:
	@REWRITE_TUTORIALS=1 scripts/in-environment test pytest tests/python/manual/test_tutorials.py

lint:
	@MINIMUM_PYTHON=3.12 scripts/in-environment test scripts/lint

site:
	@scripts/site

dist:
	@scripts/dist

dist-check: dist
	@scripts/dist-check

dev:
	@scripts/build dev all -DANNFEED_WERROR=ON -DANNFEED_PYTHON=ON \
	    -DPython_EXECUTABLE="$$(command -v "$${PYTHON:-python3}")" \
	    -DANNFEED_PYTHON_DIR="$(CURDIR)/python/annfeed"

clean:
	rm -rf build dist docs/reference/generated gpu-kit python/annfeed/*.so
