name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    container:
      # Other releases of clang-format and clang-tidy judge the same code differently.
      image: debian:12
      # The sanitizers need address randomisation turned off, which the default filter forbids.
      options: --init --security-opt seccomp=unconfined --shm-size 8g
    steps:
      - name: Install git, without which the checkout has no history to install from
        run: |
          apt-get update && apt-get install --yes --no-install-recommends ca-certificates git
          git config --system --add safe.directory '*'
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: .ci/run

  # .ci/run can only emulate Arm, and imitate macOS.
  c-tests:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04-arm, macos-15]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - if: runner.os == 'Linux'
        run: scripts/system-packages
      - if: runner.os == 'macOS'
        run: brew install hdf5 c-blosc lz4 zstd libdeflate json-c cmocka
      - run: |
          cmake -S . -B build/test
          cmake --build build/test --parallel 4
          ctest --test-dir build/test --parallel 4 --output-on-failure --no-tests=error
