CARGO_TARGET_DIR ?= target
export CARGO_TARGET_DIR
PREFIX ?= /usr/local
CLANG ?= clang-22
GPU_ARCH ?= sm_80,sm_90
FUZZ ?= 600
SOAK ?= 600
RELEASE := $(CARGO_TARGET_DIR)/release

.PHONY: build demo test bench gpu-bundle lint install package test-install setup setup-build setup-demo
.PHONY: features firmware fuzz fuzz-brief soak sanitize planted-bugs
.NOTPARALLEL:

build:
	cargo build --release --locked

demo: setup-demo build
	$(CLANG) -O2 -Wall -Werror -fopenmp -fopenmp-targets=x86_64-pc-linux-gnu examples/heat.c -lm -o "$(RELEASE)/heat"
	OMP_TARGET_OFFLOAD=mandatory "$(RELEASE)/lighter" run "$(RELEASE)/heat"

test: setup build
	cargo test --workspace --locked --no-fail-fast -- $(if $(shell command -v micromamba),,--skip from_conda_forge)

test-install: setup build
	cargo test --workspace --locked --features lighter-tests/install --test install

# `make bench ONLY="launch_empty memory"` runs the workloads or tables that it names.
bench: setup build
	cargo bench --locked --profile dev -p lighter-tests --bench compare -- $(ONLY)

gpu-bundle: setup build
	cargo run --locked -p lighter-tests --example gpu-bundle -- $(GPU_ARCH)

# Each combination of the core's features, as firmware would build it.
features: SHELL := bash
features:
	for features in {,alloc}\ {,critical-section}\ {,defmt}\ {,spin}\ {,inline}; do \
	  cargo clippy --quiet --locked -p lighter-core --features "$$features" -- -D warnings || exit; \
	done

firmware: setup
	cd tests/firmware && cargo test --locked -p lighter-boards -- --nocapture

# `make fuzz FUZZ=30 ONLY="images visa"` runs those targets for 30 seconds each.
fuzz: setup
	scripts/fuzz $(FUZZ) $(ONLY)

fuzz-brief: setup
	scripts/fuzz brief

soak: setup build
	LIGHTER_SOAK_SECONDS=$(SOAK) cargo test --locked -p lighter-tests --test suite soak:: -- --nocapture
	LIGHTER_SOAK_SECONDS=$(SOAK) cargo test --locked -p lighter-core --test soak -- --nocapture

sanitize: setup build
	scripts/sanitize thread
	scripts/sanitize address
	scripts/sanitize valgrind "$(RELEASE)/lighter"

planted-bugs:
	scripts/planted-bugs

lint:
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --features lighter-tests/install --locked -- -D warnings
	cd fuzz && cargo fmt --check && CUSTOM_LIBFUZZER_PATH=/unlinked.a cargo clippy -- -D warnings
	cd tests/firmware && cargo fmt --all --check && ../../scripts/cargo-with-std clippy --locked \
	  -Zbuild-std=core --target thumbv6m-none-eabi -- -D warnings

# Installs package files, with the version and the flags of a static link that name no folder.
define configure
set -e; version=$$("$(RELEASE)/lighter" --version); flags=$$("$(RELEASE)/lighter" link-flags --static); \
for file in $(1); do \
  sed "s/@VERSION@/$${version#* }/; s/@STATIC_FLAGS@/-Wl,-u,$${flags#* -Wl,-u,}/" packaging/$$file.in | \
    install -D -m 644 /dev/stdin "$(DESTDIR)$(PREFIX)/$(2)/$$file"; \
done
endef

complete = "$(RELEASE)/lighter" completions $(1) | install -D -m 644 /dev/stdin "$(DESTDIR)$(PREFIX)/share/$(2)"

# After `make build`. Running the command makes its folders of links while they can be written.
install:
	install -D -m 755 -t "$(DESTDIR)$(PREFIX)/bin" "$(RELEASE)/lighter"
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/lib/lighter" "$(RELEASE)/liblighter_abi.so" "$(RELEASE)/liblighter_abi.a"
	umask 022 && "$(DESTDIR)$(PREFIX)/bin/lighter" link-flags --static >/dev/null
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/include" include/lighter.h
	$(call configure,lighter.pc lighter-static.pc,lib/pkgconfig)
	$(call configure,lighter-config.cmake lighter-config-version.cmake,lib/cmake/lighter)
	$(call complete,bash,bash-completion/completions/lighter)
	$(call complete,zsh,zsh/site-functions/_lighter)
	$(call complete,fish,fish/vendor_completions.d/lighter.fish)
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/share/doc/lighter" LICENSE

package: setup-build build
	packaging/package "$(RELEASE)" "$(CARGO_TARGET_DIR)/package"

setup:
	scripts/setup
	scripts/setup-gpu
	scripts/setup-compilers

setup-build setup-demo:
	scripts/setup $(@:setup-%=%)
