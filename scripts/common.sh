# Shared by the scripts in this folder. Messages go to stderr, so that stdout holds only results.
# shellcheck shell=bash

set -euo pipefail
shopt -s inherit_errexit

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/annfeed
cd "$root"
mkdir -p "$cache"

say() {
    printf '%s\n' "== $*" >&2
}

die() {
    printf '%s\n' "error: $*" >&2
    exit 1
}

have() {
    command -v "$1" >/dev/null
}

# nproc obeys these variables, which are meant for numerical libraries.
cores() {
    env -u OMP_NUM_THREADS -u OMP_THREAD_LIMIT nproc
}

# Debian's names for the libraries that annfeed is built with.
library_packages() {
    awk '/^[a-z]/ { print $NF }' cmake/libraries.txt
}

# Runs a command, and shows its output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) || {
        printf '%s\n' "$output" >&2
        return 1
    }
}

digest() {
    sha256sum | cut -c 1-12
}

# usage: is_current STAMP KEY
is_current() {
    [[ -f $1 && $(<"$1") == "$2" ]]
}

# usage: unless_current STAMP KEY COMMAND...
# Runs the command unless it last succeeded for the same key.
unless_current() {
    is_current "$1" "$2" && return
    rm -f "$1"
    "${@:3}"
    echo "$2" >"$1"
}
