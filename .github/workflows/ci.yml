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
