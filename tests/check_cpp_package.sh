#!/usr/bin/env bash
# check_cpp_package.sh FOLDER PYTHON: builds and runs the C++ and C examples, and the tests of Paddle's two APIs, against
# the sampan package in the folder. The Python, which has sampan, writes their model.
set -euo pipefail
tests=$(dirname "$0")/package
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cmake -S "$tests" -B "$work" -G Ninja -DCMAKE_PREFIX_PATH="$(realpath "$1")" >/dev/null
cmake --build "$work"
"$work/cpp/spirals"

model=$work/model/linear
version=$("$2" "$tests/write_model.py" "$model")
for example in predict_cpp predict_c; do
  "$work/inference/$example" "$model" 2 3 | grep -x "4 values: 19 32 19 32"
done
"$work/c_api_test" "$model" 2>/dev/null
printed=$("$work/cpp_api_test" "$model")
[[ $printed == "$version"*"the mean of 1 run" ]] || { echo "cpp_api_test printed: $printed" >&2; exit 1; }
