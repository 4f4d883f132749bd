#!/usr/bin/env bash
# The libraries, with all features, and the command type-check for other systems without a warning.
# Nothing is linked or run for those systems.
source .ci/lib.sh

targets=(x86_64-pc-windows-msvc aarch64-apple-darwin aarch64-unknown-linux-gnu)
# Not the oldest supported Rust: its standard library for macOS could not be installed.
version=1.94

toolchain=$CACHE/tools/rust-$version-$(echo "${targets[*]}" | sha256sum | cut -c 1-12)
install_once "$toolchain" install_from_conda_forge "rust=$version" "${targets[@]/#/rust-std-}"
PATH=$toolchain/bin:$PATH
build_in targets

# ring's build script needs a C compiler for the target, and only the linker uses what it makes.
# Cargo skips a build script if the config has a table for the native library that it links.
ring=$(cargo pkgid --locked ring)
ring=${ring##*@}
options=()
for target in "${targets[@]}"; do
    options+=(--target "$target" --config "target.$target.ring_core_${ring//./_}_.rustc-link-lib=[]")
done

RUSTFLAGS='-D warnings' cargo check --locked --workspace --all-features --keep-going "${options[@]}"
echo "ok: type-checks for ${targets[*]} with $(rustc --version)"
