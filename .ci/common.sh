# shellcheck shell=bash
# Shared by the scripts here. Builds and tools are kept outside the clone.

cache=${XDG_CACHE_HOME:-$HOME/.cache}/countersign
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$cache/target} CARGO_INCREMENTAL=${CARGO_INCREMENTAL:-0}
PATH=$PATH:$cache/tools/bin

# The exit status of with-docker where no engine can be had.
export NO_DOCKER=77

step() { printf '\n== %s (%s)\n' "$1" "$(date +%T)"; }

# python_tool NAME PACKAGE...: a virtual environment of its own, made again when the packages change.
python_tool() {
    local dir=$cache/python-$1
    shift
    if [[ $(cat "$dir/installed" 2>/dev/null) != "$*" ]]; then
        python3 -m venv --clear "$dir"
        "$dir/bin/pip" install --quiet --no-compile "$@"
        echo "$*" >"$dir/installed"
    fi
}
