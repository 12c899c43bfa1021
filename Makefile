PYTHON ?= python3

.PHONY: dev
dev:
	cmake -S . -B build/dev -DANNFEED_PYTHON=ON -DPython_EXECUTABLE="$$(command -v $(PYTHON))" \
	    -DANNFEED_PYTHON_DIR="$(CURDIR)/python/annfeed"
	cmake --build build/dev -j2 -- -k
