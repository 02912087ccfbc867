# A tag such as v0.2.0 builds every wheel, tries them on each platform, and attaches them to a release.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  pure:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - run: make dist-pure
      - uses: actions/upload-artifact@v4
        with:
          name: pure
          path: dist/*

  compiled:
    needs: pure
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: python -m pip install --constraint constraints.txt cibuildwheel
      - name: Build
        run: |
          for package in native plugins/gbnf; do
            cp LICENSE "$package"
            python -m cibuildwheel --config-file cibuildwheel.toml "$package"
          done
      - uses: actions/download-artifact@v5
        with:
          name: pure
          path: dist
      - name: Install with no compiler, and try
        run: |
          python -m venv trial
          trial/bin/pip install --only-binary :all: dist/*.whl wheelhouse/*.whl pytest
          trial/bin/tokenloom doctor
          trial/bin/pytest -q native/tests/test_candidates.py native/tests/test_shim.py plugins/gbnf/tests/test_matcher.py
          trial/bin/python examples/extract.py
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.os }}
          path: wheelhouse/*.whl

  publish:
    if: github.ref_type == 'tag'
    needs: compiled
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          path: built
      # One archive for each platform, so that `pip install *.whl` never looks our names up on an index.
      - name: Pack
        run: |
          for folder in built/*-*; do
            wheel=$(basename "$folder"/tokenloom_native-*.whl .whl)
            zip -j "tokenloom-$GITHUB_REF_NAME-${wheel##*[-.]}.zip" "$folder"/*.whl built/pure/*.whl
          done
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --generate-notes ./*.zip built/pure/*.tar.gz
        env:
          GH_TOKEN: ${{ github.token }}
