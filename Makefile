# Each target sets up what it needs: Debian's packages, .venv/ and build/.

PYTHON ?= python3
VENV := .venv/bin
export PATH := $(CURDIR)/$(VENV):$(PATH)

PACKAGES := \
  ca-certificates ccache clang-22 clang-format-22 clang-tidy-22 cmake \
  flatbuffers-compiler git libamdhip64-dev libboost-context-dev libclang-rt-22-dev \
  libflatbuffers-dev libgmock-dev libgtest-dev liblld-22-dev libmlir-22-dev libpolly-22-dev \
  libpthreadpool-dev libxxhash-dev libzstd-dev lld-22 llvm-22-dev llvm-22-tools mlir-22-tools \
  libopenmpi-dev ninja-build openmpi-bin python3-dev python3-venv strace zlib1g-dev
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
CXX_FILES = $(shell find dialects examples include lib python runtime test tools \
  -name '*.c' -o -name '*.cpp' -o -name '*.h')

.PHONY: all packages demo test test-all test-sanitized test-wheel lint docs format wheel bench fuzz fuzz-graphs fuzz-inputs clean
# Ninja is parallel already, and must not run twice at once.
.NOTPARALLEL:

all: build/build.ninja
	ninja -C build

demo: build/build.ninja
	ninja -C build _native kernel-opt
	$(VENV)/python examples/gpt2.py $(ARGS)

test: all
	ctest --test-dir build --output-on-failure --progress --no-tests=error
	ninja -C build check-lit
	$(VENV)/python -m pytest -n auto $(ARGS)

test-all:
	$(MAKE) test ARGS="--targets=all $(ARGS)"

test-sanitized: build/sanitized/build.ninja
	ninja -C build/sanitized
	tools/sanitized.sh ctest --test-dir build --output-on-failure --progress --no-tests=error
	tools/sanitized.sh ninja -C build check-lit
	tools/sanitized.sh python -m pytest -n auto $(ARGS)

lint: all docs
	@clang-format-22 --dry-run --Werror $(CXX_FILES)
	$(VENV)/ruff format --check
	$(VENV)/ruff check
	$(VENV)/mypy
	run-clang-tidy-22 -quiet -p build '^(?!.*cmake_pch)'

# The manual, as a site in build/site.
docs: build/build.ninja
	ninja -C build _native
	$(VENV)/python docs/site/build.py

format: .venv/installed
	@clang-format-22 -i $(CXX_FILES)
	$(VENV)/ruff check --fix-only
	$(VENV)/ruff format

# pip packs what build/ has made, since its own run of CMake would build everything again.
# auditwheel copies in the shared libraries that a plain Linux system lacks.
wheel: build/build.ninja
	ninja -C build _native kernel-opt heddle-run
	rm -rf build/wheel
	cmake --install build --strip --prefix build/wheel/heddle
	cmake --install build --strip --prefix build/wheel/heddle --component python
	$(VENV)/python -m pip wheel . --no-deps --no-build-isolation -w build/wheel \
	  -C wheel.cmake=false -C wheel.platlib=true -C wheel.force-include.build/wheel/heddle=heddle
	$(VENV)/auditwheel repair -w dist build/wheel/*.whl

# Installs the wheel outside the checkout, and uses it there. docs/internals/testing.md has ARGS.
test-wheel: wheel
	$(VENV)/python -m pytest test/package $(ARGS)

bench: all
	$(VENV)/python benchmarks/run.py $(ARGS)

# Random kernels against NumPy, on every target. docs/internals/fuzzing.md lists the flags for ARGS.
fuzz: build/build.ninja
	ninja -C build _native
	PYTHONPATH=test $(VENV)/python -m fuzz.kernels --jobs $$(nproc) --compile $(or $(ARGS),--minutes 30)

# Random graphs, fused and unfused, against PyTorch.
fuzz-graphs: build/build.ninja
	ninja -C build _native
	PYTHONPATH=test $(VENV)/python -m fuzz.graphs $(or $(ARGS),--minutes 30)

# Malformed input, on the sanitized build. docs/internals/testing.md says what must hold.
SECONDS_EACH ?= 900
fuzz-inputs: build/sanitized/build.ninja
	ninja -C build/sanitized fuzzers
	FUZZ_EXAMPLES=$(SECONDS_EACH) tools/sanitized.sh python -m pytest test/python/fuzzing/test_bad_text.py
	tools/sanitized.sh python test/fuzz/inputs/fuzz_parsers.py --seconds $(SECONDS_EACH)
	tools/sanitized.sh python test/fuzz/inputs/fuzz_ir.py --seconds $(SECONDS_EACH) $(ARGS)

clean:
	rm -rf build dist python/heddle/_native.*.so

packages:
	@missing=$$(for name in $(PACKAGES); do \
	  dpkg-query -W -f '$${Status}' $$name 2>/dev/null | grep -q 'ok installed' || echo $$name; \
	done); \
	if [ -n "$$missing" ]; then \
	  $(SUDO) apt-get update && \
	  $(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get install -y $$missing; \
	fi

# The .pth file makes python/heddle importable where it lies, so an edit needs no install.
# The .dist-info gives PyTorch the entry point of pyproject.toml.
.venv/installed: requirements-dev.txt | packages
	test -x $(VENV)/pip || $(PYTHON) -m venv .venv
	$(VENV)/python -m pip install --disable-pip-version-check -r requirements-dev.txt
	cd .venv/lib/python3*/site-packages && \
	  echo ../../../../python > heddle.pth && \
	  mkdir -p heddle-0.dist-info && \
	  printf 'Metadata-Version: 2.1\nName: heddle\nVersion: 0\n' > heddle-0.dist-info/METADATA && \
	  printf '[torch_dynamo_backends]\nheddle = heddle._torch.backend:backend\n' \
	    > heddle-0.dist-info/entry_points.txt
	touch $@

build/build.ninja: | .venv/installed
	cmake -S . -B build -G Ninja -DCMAKE_BUILD_TYPE=Release \
	  -DCMAKE_C_COMPILER=clang-22 -DCMAKE_CXX_COMPILER=clang++-22 \
	  -DCMAKE_CXX_COMPILER_LAUNCHER=ccache

build/sanitized/build.ninja: | .venv/installed
	cmake -S . -B build/sanitized -G Ninja -DHEDDLE_SANITIZE=ON \
	  -DCMAKE_C_COMPILER=clang-22 -DCMAKE_CXX_COMPILER=clang++-22 \
	  -DCMAKE_CXX_COMPILER_LAUNCHER=ccache
