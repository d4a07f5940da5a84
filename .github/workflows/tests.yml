name: Tests

on:
  pull_request:
  push:
    branches: [main]

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

permissions: {}

jobs:
  test:
    name: Lint and test
    runs-on: ubuntu-24.04
    # Debian, because CUDA 11.8's nvcc comes from its archive.
    container:
      image: python:3.11-bookworm # zizmor: ignore[unpinned-images] it builds nothing that is released
      options: --cap-add SYS_ADMIN --security-opt apparmor=unconfined # for the full-disk test
    timeout-minutes: 90
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
          fetch-depth: 0 # the compatibility tests take releases from the history
      - uses: actions/cache@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
        with:
          path: ~/.cache/splitwheel/ccache
          key: ccache-tests-${{ github.sha }}
          restore-keys: ccache-tests-
      - run: bash .ci/run
