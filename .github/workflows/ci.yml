name: CI

# Once for each commit: a branch with a pull request would otherwise run twice.
on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  reproduce:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: make lint test figures studies verify PART=1 OUT="$RUNNER_TEMP/outputs"
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: figures
          path: |
            ${{ runner.temp }}/outputs/figures
            ${{ runner.temp }}/outputs/report.md

  # PyTorch is a download of 2.7 GB, so this job keeps its environment.
  deep:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        id: python
        with:
          python-version: "3.11"
      - uses: actions/cache@v5
        id: environment
        with:
          path: .venv-deep
          key: deep-${{ runner.os }}-${{ steps.python.outputs.python-version }}-${{ hashFiles('Makefile', 'pyproject.toml', 'pipelines/requirements*.txt') }}
      # A fresh checkout is newer than the cache, which make would take for stale.
      - if: steps.environment.outputs.cache-hit == 'true'
        run: touch .venv-deep/.ready
      - run: make test-deep
