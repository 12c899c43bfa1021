# Finding Python interpreters and uv. Needs common.sh.
# shellcheck shell=bash disable=SC2154

python_version() {
    "$1" -c 'import sys; print("%d.%d" % sys.version_info[:2])' 2>/dev/null
}

python_is_at_least() {
    "$1" -c "import sys; sys.exit(sys.version_info < (${2/./, }))" 2>/dev/null
}

# Debian ships venv and the headers apart from the interpreter.
complete_python() {
    "$1" -c 'import ensurepip, os, sysconfig; os.stat(sysconfig.get_path("include") + "/Python.h")' \
        2>/dev/null && return
    local version
    version=$(python_version "$1")
    scripts/system-packages "python$version-venv" "python$version-dev"
}

# uv, installed on first use, and pointed at the package index that pip is set up for.
run_uv() {
    local home=$cache/uv index
    if [[ ! -x $home/bin/uv ]]; then
        complete_python python3
        quietly python3 -m venv --clear "$home"
        quietly "$home/bin/python" -m pip install uv
    fi
    index=${PIP_INDEX_URL:-$("$home/bin/python" -m pip config get global.index-url 2>/dev/null || true)}
    index=${UV_DEFAULT_INDEX:-$index}
    env ${index:+"UV_DEFAULT_INDEX=$index"} "$home/bin/uv" "$@"
}

# Prints the path of conda-forge's Python of the given version, and installs it if need be.
conda_python() {
    local prefix=$cache/conda-python-$1
    if [[ $(python_version "$prefix/bin/python") != "$1" ]]; then
        have micromamba ||
            die "conda-forge's Python $1 is needed; install micromamba, and put it on the PATH"
        say "installing conda-forge's Python $1 in $cache"
        quietly micromamba create --yes --prefix "$prefix" --override-channels \
            --channel conda-forge "python=$1"
    fi
    echo "$prefix/bin/python"
}

# Prints the path of a Python of the given version, such as 3.12, and installs one if need be.
find_python() {
    local version=$1 candidate
    local prefix=$cache/python-$version
    for candidate in "/usr/bin/python$version" "python$version" python3 \
        "${PYENV_ROOT:-$HOME/.pyenv}/versions/$version".*/bin/python; do
        if [[ $(python_version "$candidate") == "$version" ]]; then
            command -v "$candidate"
            return
        fi
    done
    if have micromamba; then
        conda_python "$version"
    else
        say "installing Python $version in $cache"
        export UV_PYTHON_INSTALL_DIR=$prefix
        run_uv python install --no-bin "$version" >&2 ||
            die "found no Python $version; install one and name it in PYTHON"
        run_uv python find --system "$version"
    fi
}

# Prints the path of a Python of at least the given version: $PYTHON, else python3, else a 3.12.
choose_python() {
    if python_is_at_least "${PYTHON:-python3}" "$1"; then
        command -v "${PYTHON:-python3}"
    elif [[ -n ${PYTHON:-} ]]; then
        die "PYTHON=$PYTHON is not a Python $1 or later"
    else
        find_python 3.12
    fi
}
