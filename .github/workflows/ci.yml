name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    strategy:
      matrix:
        python: ["3.11", "3.13"]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: .ci/run
        env:
          VOXFACTOR_REQUIRE: oracles # the real speech is not in the repository

  # The whole suite needs make, POSIX signals and a C compiler, and its oracles lag behind new Pythons.
  quick:
    runs-on: ${{ matrix.system }}
    timeout-minutes: 15
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.11", "3.14", "3.x"] # the last is the newest, for which onnxruntime may have no wheel yet
    env:
      NEWEST: ${{ matrix.python == '3.x' }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
          check-latest: true
      - run: python -m pip install --upgrade "pip>=25.1"
      - run: python -m pip install --group dev ".[dask,plots]"
      - run: voxfactor demo
      - run: python -m pytest "@tests/quick.txt"
      - run: python -m pip install ".[embedding]" && python -m pytest tests/test_embedding.py
        if: env.NEWEST == 'false'
