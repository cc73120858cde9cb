# shellcheck shell=bash
# Shared by the scripts here. Builds and tools are kept outside the clone.

cache=${XDG_CACHE_HOME:-$HOME/.cache}/countersign
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$cache/target} CARGO_INCREMENTAL=${CARGO_INCREMENTAL:-0}
PATH=$PATH:$cache/tools/bin

# The exit status of with-docker where no engine can be had.
export NO_DOCKER=77

step() { printf '\n== %s (%s)\n' "$1" "$(date +%T)"; }
