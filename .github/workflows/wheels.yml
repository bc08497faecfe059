name: Wheels

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheelhouse:
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        # The macOS version must match MACOSX_DEPLOYMENT_TARGET in pyproject.toml.
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel, windows-2025]
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.14"
      - run: pip install build "cibuildwheel>=4.4,<5"

      - if: runner.os == 'Windows'
        id: msys2
        uses: msys2/setup-msys2@v2
        with:
          msystem: UCRT64
          install: mingw-w64-ucrt-x86_64-gcc
      - if: runner.os == 'Windows'
        run: echo '${{ steps.msys2.outputs.msys2-location }}/ucrt64/bin' >>"$GITHUB_PATH"

      - name: Build the sdist, and kwfast's wheels from it
        run: |
          python -m build --sdist --outdir wheelhouse
          cibuildwheel --output-dir wheelhouse wheelhouse/kwfast-*.tar.gz

      - name: Build liblinear's wheels, since it publishes none for Linux or macOS
        if: runner.os != 'Windows'
        env:
          CIBW_TEST_COMMAND: python -c "import liblinear.liblinearutil"
        run: |
          liblinear=$(grep -o 'liblinear-official>[^"]*' pyproject.toml)
          pip download --no-deps --no-binary liblinear-official --dest build "$liblinear"
          cibuildwheel --config-file "$PWD/pyproject.toml" --output-dir wheelhouse build/liblinear*.tar.gz

      - uses: actions/upload-artifact@v6
        with:
          name: wheelhouse-${{ matrix.os }}
          path: wheelhouse
          if-no-files-found: error
