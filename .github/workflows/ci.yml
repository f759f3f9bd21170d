name: CI

on: [push, pull_request]

permissions:
  contents: read

jobs:
  reproduce:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: bash .ci/run
        env:
          FIGURES_OUT: ${{ runner.temp }}/outputs
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: figures
          path: |
            ${{ runner.temp }}/outputs/figures
            ${{ runner.temp }}/outputs/report.md
