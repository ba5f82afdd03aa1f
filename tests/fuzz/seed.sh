#!/bin/sh
# Usage: seed.sh BUILD_FOLDER PYTHON [pytest arguments]
# Adds to the corpora the small model files that the tests write. With SAMPAN_PADDLE_PYTHON set, Paddle's are among them.
set -eu
build=$1 python=$2
shift 2
"$python" -m pytest -q --basetemp="$build/written" "$@"
collect() {
  mkdir -p "$build/corpus/$1"
  find "$build/written" -type f -name "$2" -size -"$3" -exec sha1sum {} + | sort -u -k1,1 |
    while read -r sum file; do cp "$file" "$build/corpus/$1/$sum"; done
}
collect legacy '*.pdmodel' 16k
collect json '*.json' 16k
collect weights '*.pdiparams' 4k
rm -rf "$build/written"
