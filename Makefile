CARGO_TARGET_DIR ?= target
export CARGO_TARGET_DIR
PREFIX ?= /usr/local
CLANG ?= clang-22
GPU_ARCH ?= sm_80,sm_90
RELEASE := $(CARGO_TARGET_DIR)/release

.PHONY: build demo test bench gpu-bundle lint install setup setup-demo
.NOTPARALLEL:

build:
	cargo build --release --locked

demo: setup-demo build
	$(CLANG) -O2 -Wall -Werror -fopenmp -fopenmp-targets=x86_64-pc-linux-gnu examples/heat.c -lm -o "$(RELEASE)/heat"
	OMP_TARGET_OFFLOAD=mandatory "$(RELEASE)/lighter" run "$(RELEASE)/heat"

test: setup build
	cargo test --workspace --locked

# `make bench ONLY="launch_empty memory"` runs the workloads or tables that it names.
bench: setup build
	cargo bench --locked --profile dev -p lighter-tests --bench compare -- $(ONLY)

gpu-bundle: setup build
	cargo run --locked -p lighter-tests --example gpu-bundle -- $(GPU_ARCH)

lint:
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --locked -- -D warnings

# After `make build`. The last two steps make the folders of links while they can be written.
install:
	install -D -m 755 -t "$(DESTDIR)$(PREFIX)/bin" "$(RELEASE)/lighter"
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/lib/lighter" "$(RELEASE)/liblighter_abi.so" "$(RELEASE)/liblighter_abi.a"
	"$(DESTDIR)$(PREFIX)/bin/lighter" lib-dir
	"$(DESTDIR)$(PREFIX)/bin/lighter" link-flags --static

setup:
	scripts/setup
	scripts/setup-gpu
	scripts/setup-compilers

setup-demo:
	scripts/setup demo
