#!/usr/bin/env bash
# Builds and runs the C++ example against the sampan package in the given folder.
set -euo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cmake -S "$(dirname "$0")/../examples/cpp" -B "$work" -G Ninja -DCMAKE_PREFIX_PATH="$(realpath "$1")" >/dev/null
cmake --build "$work"
"$work/spirals"
