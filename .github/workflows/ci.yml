# This workflow has not run yet.
name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v2
      - name: Make room for the toolchains
        run: sudo rm -rf /usr/share/dotnet /usr/local/lib/android
      - run: .ci/run

  macos:
    runs-on: macos-15
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: make demo
      - name: Compile every Metal snapshot with Apple's compiler
        if: ${{ !cancelled() }}
        run: |
          failed=0
          for file in snapshots/metal/*.metal; do
            xcrun -sdk macosx metal -std=metal3.2 -fno-fast-math -c "$file" -o "$RUNNER_TEMP/kernel.air" || failed=1
          done
          exit $failed
