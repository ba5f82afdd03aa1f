#!/bin/sh
# Usage: run.sh BUILD_FOLDER legacy|json|weights SECONDS [libFuzzer options]
# Grows the corpus of one format. An input that crashes, takes 10 s or needs 1 GiB is left in the build folder.
set -eu
build=$1 format=$2 seconds=$3
shift 3
[ "$format" = weights ] && reader=weights || reader=program
exec "$build/fuzz_$reader" "$build/corpus/$format" -max_total_time="$seconds" -max_len=16384 -timeout=10 \
  -malloc_limit_mb=1024 -rss_limit_mb=2048 -artifact_prefix="$build/$format-" "$@"
