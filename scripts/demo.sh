#!/usr/bin/env bash
# Tunes wordcount on a sandbox of its own, which is stopped however the demo ends.
set -euo pipefail
cd "$(dirname "$0")/.."
PATH=$PWD/.venv/bin:$PATH
MRTUNE_HOME=$(mktemp -d "${TMPDIR:-/tmp}/mrtune-demo.XXXXXX")
export MRTUNE_HOME

clean_up() {
    local status=$?
    trap '' INT TERM HUP  # a second Ctrl-C must not leave daemons behind
    mrtune sandbox down
    if ((status == 0)); then
        rm -rf "$MRTUNE_HOME"
    else
        echo "The demo's logs and runs are kept in $MRTUNE_HOME" >&2
    fi
}
trap clean_up EXIT
trap 'exit 129' HUP
trap 'exit 130' INT
trap 'exit 143' TERM

mrtune sandbox up
python -m benchmarks.jobs prepare wordcount
wordcount=$(python -m benchmarks.jobs command wordcount)
eval "mrtune sandbox exec -- mrtune tune -- $wordcount"
