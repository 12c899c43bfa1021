# Steps in the foreground and jobs beside them. Any failure ends the run. Needs common.sh.
# shellcheck shell=bash

declare -A running=()
scratch=$(mktemp -d)

clean_up() {
    local job
    for job in "${running[@]}"; do
        kill -- "-$job" 2>/dev/null || true
    done
    wait
    rm -rf "$scratch"
}
trap clean_up EXIT

# usage: step NAME COMMAND...
step() {
    say "[${SECONDS}s] $1"
    "${@:2}"
}

# usage: start NAME COMMAND...
# Its output is held back until `finish NAME`.
start() {
    set -m # a process group of its own, so that all of it can be ended
    {
        "${@:2}"
        say "[${SECONDS}s] passed: $1"
    } </dev/null &>"$scratch/$1.log" &
    running[$1]=$!
    set +m
}

# usage: finish NAME
finish() {
    local status=0
    say "[${SECONDS}s] $1"
    wait "${running[$1]}" || status=$?
    unset 'running[$1]'
    cat "$scratch/$1.log"
    ((status == 0)) || die "failed: $1"
}
