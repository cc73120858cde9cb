#!/bin/sh
# Commands start in the estate's directory. What they print on standard output is the step's output.
set -eu

archive=out/app.tar.gz

case "$1" in
pack)
    mkdir -p out
    tar -czf "$archive" app
    printf '{"id": "%s", "bytes": %d}\n' "$archive" "$(wc -c <"$archive")"
    ;;
publish)
    mkdir -p out/published
    cp "$archive" out/published/
    echo '{"id": "out/published/app.tar.gz"}'
    ;;
*)
    echo "usage: $0 pack|publish" >&2
    exit 2
    ;;
esac
