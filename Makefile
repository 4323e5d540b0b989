# The LLVM that the tests use, and the second one that `make test-long` adds.
LLVM ?= 19
OTHER_LLVM ?= 22
TARGET := $(or $(CARGO_TARGET_DIR),target)
TOOLS := $(TARGET)/tools
PYTHON_SOURCE := python/optgym $(wildcard scripts/*.py examples/*.py benchmarks/speed/*.py benchmarks/speed/*/*.py)
# mypy takes only one module of a name at a time, and benchmarks/speed has a scale.py too.
TUNE_SCALE := benchmarks/tune/scale.py
PYTHON_SOURCE += $(filter-out $(TUNE_SCALE),$(wildcard benchmarks/tune/*.py))
LLVM_TESTS := $(filter-out data support opencl spirv gcc loop_tool example outside_% runtime server,$(basename $(notdir $(wildcard cli/tests/*))))
# Slow tests that show little more on a second LLVM.
ONE_LLVM_ONLY := live_timing five_hundred on_every_builtin_program on_more_programs every_library_file \
	without_caches search_finds_a_speed_up its_client under_a_new_gcc \
	by_gcc_is_wrong gcc_for_arm meson_with a_cargo_build cache_in_either_order give_one_recipe_anywhere \
	what_gives_something_up a_search_for_size_leaves
# Stock clang 22 leaves a setting of Debian 12's ROCm libraries undefined, so its figures are no reference.
ONE_LLVM_ONLY += the_baseline_is_stock_clangs

.PHONY: run test test-long lint bench bench-all bench-search bench-tune bench-speed bench-policy bench-mlir

# Installs what is missing, builds, and searches a JSON parser for a pass order that beats -Oz.
run:
	@scripts/setup run
	cargo build --release --locked --package optgym-cli
	$(TARGET)/release/optgym search benchmarks/programs/json.c --time 15s

test: lint
	OPTGYM_LLVM=$(LLVM) cargo test --workspace --locked --no-fail-fast
	OPTGYM_LLVM=$(LLVM) scripts/test-python -q

lint:
	@LLVM=$(LLVM) TOOLS=$(TOOLS) scripts/setup test
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --locked -- -D warnings
	$(TOOLS)/python/bin/python scripts/import-circles.py
	$(TOOLS)/python/bin/ruff check
	$(TOOLS)/python/bin/ruff format --check
	$(TOOLS)/python/bin/mypy --strict --ignore-missing-imports --cache-dir $(TOOLS)/mypy $(PYTHON_SOURCE)
	$(TOOLS)/python/bin/mypy --strict --ignore-missing-imports --cache-dir $(TOOLS)/mypy $(TUNE_SCALE)

# All that depends on LLVM on the second one, then the slow tests on the first, then the packages and the released API.
test-long:
	@LLVM=$(LLVM) OTHER_LLVM=$(OTHER_LLVM) TOOLS=$(TOOLS) scripts/setup test-long
	OPTGYM_LLVM=$(OTHER_LLVM) cargo test --workspace --locked --no-fail-fast $(addprefix --test ,$(LLVM_TESTS)) \
		-- --include-ignored --skip on_a_gpu $(addprefix --skip ,$(ONE_LLVM_ONLY))
	OPTGYM_LLVM=$(OTHER_LLVM) scripts/test-python -q python/tests/test_decisions.py
	OPTGYM_LLVM=$(OTHER_LLVM) scripts/test-python -q -k mlir
	OPTGYM_LLVM=$(LLVM) OPTGYM_TEST_NEW_GCC=$(abspath $(TOOLS))/gcc/gcc \
		cargo test --workspace --locked --no-fail-fast --tests -- --ignored --skip gpu
	@# A tutorial needs this library, and Python's tests have no network, so cargo fetches it first.
	folder=$$(mktemp -d) && OPTGYM_CACHE=$$folder $(TARGET)/debug/optgym datasets libs-v0/bzip2 --export $$folder/out && rm -r $$folder
	OPTGYM_LLVM=$(LLVM) CARGO_NET_OFFLINE=true scripts/test-python -q -m long
	OPTGYM_LLVM=$(LLVM) PYTHON=$(TOOLS)/learning/bin/python scripts/test-python -q python/tests/long
	OPTGYM_LLVM=$(LLVM) scripts/test-wheel
	OPTGYM_LLVM=$(LLVM) scripts/test-crates
	PATH=$(abspath $(TOOLS))/semver/bin:$$PATH scripts/test-semver

BENCH_PYTHON := OPTGYM_LLVM=$(LLVM) PYTHONPATH=$(TARGET)/release/python $(TOOLS)/python/bin/python

# optgym beside CompilerGym, and then beside itself. It wants a machine that is otherwise idle.
bench:
	@LLVM=$(LLVM) TOOLS=$(TOOLS) scripts/setup bench
	cargo build --release --workspace --locked --lib --bins --example rust_step
	scripts/stage-python $(TARGET)/release
	$(BENCH_PYTHON) benchmarks/speed/versus/compare.py $(TOOLS)/compilergym $(TARGET)/release/optgym $(TARGET)/versus
	$(BENCH_PYTHON) benchmarks/speed/python_vector.py $(TARGET)/release/optgym \
		loops-v0/saxpy builtin-v0/json $(TARGET)/versus/medium.bc

# The same, and the smaller benchmarks that the manual quotes.
bench-all: bench
	OPTGYM_LLVM=$(LLVM) cargo bench --workspace --locked --bench '*'
	$(BENCH_PYTHON) benchmarks/speed/python_step.py $(TARGET)/release/examples/rust_step

RELEASED := $(TARGET)/released/target/release/optgym

$(RELEASED):
	mkdir -p $(TARGET)/released
	git archive 1087373 | tar -x -C $(TARGET)/released
	cd $(TARGET)/released && cargo build --release --locked --package optgym-cli --target-dir target

# The search beside the last release's: about an hour on two cores. It needs the repository's history.
bench-search:
	@LLVM=$(LLVM) TOOLS=$(TOOLS) scripts/setup test
	$(MAKE) $(RELEASED)
	cargo build --release --workspace --locked --lib --bins
	scripts/stage-python $(TARGET)/release
	rm -rf $(TARGET)/searches/results
	$(BENCH_PYTHON) scripts/compare-searches.py $(RELEASED) $(TARGET)/release/optgym $(TARGET)/searches
	$(BENCH_PYTHON) benchmarks/speed/tree_search.py $(RELEASED) $(TARGET)/release/optgym \
		loops-v0/saxpy builtin-v0/json libs-v0/zlib/deflate

TUNE_PYTHON := LLVM=$(LLVM) OPTGYM_LLVM=$(LLVM) python3

# `optgym tune` on ten real projects, on small firmware, after edits, and on 500 files: about an hour on two cores.
bench-tune:
	@LLVM=$(LLVM) scripts/setup bench-tune
	cargo build --release --locked --package optgym-cli
	$(TUNE_PYTHON) benchmarks/tune/run.py $(TARGET)/release/optgym
	$(TUNE_PYTHON) benchmarks/tune/run.py $(TARGET)/release/optgym --small --cpu-minutes 1
	$(TUNE_PYTHON) benchmarks/tune/edits.py $(TARGET)/release/optgym
	$(TUNE_PYTHON) benchmarks/tune/scale.py $(TARGET)/release/optgym

# `optgym tune --objective speed` beside the stock builds, beside random search, and where nothing can gain: about 70 minutes on an idle machine.
bench-speed:
	@LLVM=$(LLVM) scripts/setup bench-tune
	cargo build --release --locked --package optgym-cli
	$(TUNE_PYTHON) benchmarks/tune/speed.py $(TARGET)/release/optgym
	$(TUNE_PYTHON) benchmarks/tune/speed.py $(TARGET)/release/optgym --random base64 btree fft json regex
	$(TUNE_PYTHON) benchmarks/tune/speed.py $(TARGET)/release/optgym --null --steps 100

# The built-in inlining policy and the search of `inline-v0` on held-out libraries, and what a decision costs: about 30 minutes.
bench-policy:
	@LLVM=$(LLVM) TOOLS=$(TOOLS) scripts/setup test
	cargo build --release --workspace --locked --lib --bins
	scripts/stage-python $(TARGET)/release
	$(TUNE_PYTHON) benchmarks/tune/policy.py $(TARGET)/release/optgym
	$(TUNE_PYTHON) benchmarks/tune/policy.py $(TARGET)/release/optgym --search 20
	$(BENCH_PYTHON) benchmarks/speed/decisions.py builtin-v0/inventory libs-v0/lua/lparser libs-v0/lua

# Searches of `mlir-v0` beside NumPy, and what a step costs: about 7 minutes on an idle machine with two cores.
bench-mlir:
	@LLVM=$(LLVM) TOOLS=$(TOOLS) scripts/setup bench-mlir
	cargo build --release --workspace --locked --lib --bins
	scripts/stage-python $(TARGET)/release
	$(BENCH_PYTHON) benchmarks/speed/schedules.py $(TARGET)/release/optgym
