# What the manual's shell blocks get for a command NAME: the function NAME_command.
# manual_shell.py sets the variables.
# shellcheck shell=bash disable=SC2154

set -euo pipefail

# Builds need all the system's commands, and the user's settings for package indexes.
unconfined() {
    HOME=$MANUAL_HOME PATH=$MANUAL_PATH "$@"
}

annfeed_command() {
    # Left to itself, tuning takes most of a minute.
    [[ $1 != tune ]] || set -- "$@" --seconds 1
    exec "$ANNFEED_PROGRAM" "$@"
}

cmake_command() {
    local options=()
    # Those that pip's builds take from there, so that ccache knows the compiler's commands.
    [[ $1 == --* ]] || read -ra options <<<"${CMAKE_ARGS:-}"
    unconfined cmake "$@" "${options[@]}"
}

pip_command() {
    local bin=$MANUAL_SCRATCH/environment/bin
    unset PYTHONPATH
    unconfined "$bin/python" -m pip "$@" --no-warn-conflicts # slow, among all the tests' packages
    "$bin/annfeed" --version
    "$bin/python" -c 'import annfeed, sys; assert annfeed.__file__.startswith(sys.prefix)'
}

make_command() {
    # The tests' packages, by way of this file's commands, and no GPU even where there is one.
    export ANNFEED_ENVIRONMENT=$MANUAL_SCRATCH CUDA_VISIBLE_DEVICES='' JAX_PLATFORMS=cpu
    case $1 in
    test | lint)
        # CI runs these itself, and the first is running us.
        unconfined grep -E "^(step|start) .* make $1( |$)" .ci/run
        set -- --dry-run "$@"
        ;;
    demo) set -- ARGS=--cells=3000 "$@" ;;
    # Linking the C tests once more would take most of its time.
    dev) unconfined cmake -S . -B build/dev -DANNFEED_TESTS=OFF ;;
    esac
    unconfined make "$@"
}

python_command() {
    [[ $* != "-m bench" && $* != "-m bench "* ]] || set -- tests/python/support/manual_bench.py "${@:3}"
    exec "$MANUAL_PYTHON" "$@"
}

pytest_command() {
    exec "$MANUAL_PYTHON" -m pytest --basetemp="$MANUAL_SCRATCH/pytest" "$@"
}

torchrun_command() {
    if [[ -v SLURM_JOB_ID ]]; then
        printf '%s\n' "$@" >"$MANUAL_SCRATCH/job" # for manual_shell.py to run
    else
        # On loopback, whatever this machine's name is.
        GLOO_SOCKET_IFNAME=lo exec "$MANUAL_PYTHON" -m torch.distributed.run \
            --local-addr=127.0.0.1 "$@"
    fi
}

# Slurm, as a cluster of one machine with one GPU. Options must have the form --name=value.

sbatch_command() {
    while [[ $1 == -* ]]; do shift; done
    SLURM_JOB_ID=1 SLURM_NNODES=1 SLURM_JOB_NODELIST=127.0.0.1 SLURM_GPUS_ON_NODE=1 \
        bash -euo pipefail "$@" >&2
    echo 1
}

srun_command() {
    while [[ $1 == -* ]]; do shift; done
    exec "$@"
}

scontrol_command() {
    [[ "$1 $2" == "show hostnames" ]]
    echo "$3"
}
