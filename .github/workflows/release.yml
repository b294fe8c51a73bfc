# A tag such as v0.1.0 builds the packages, tries them on each platform, and attaches them to a
# draft release. Nothing is sent to a package registry.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-java@v4
        with: { distribution: temurin, java-version: 17 }
      - name: Check that the tag names this version
        if: github.ref_type == 'tag'
        run: grep -qxF "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - run: bindings/build "$RUNNER_TEMP/packages"
      # An artifact keeps no file modes, but an archive inside it does.
      - run: tar -czf packages.tar.gz -C "$RUNNER_TEMP" packages
      - uses: actions/upload-artifact@v4
        with: { name: packages, path: packages.tar.gz }

  test:
    needs: build
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15-intel, macos-15]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with: { go-version-file: examples/go/go.mod, cache: false }
      - uses: actions/setup-java@v4
        with: { distribution: temurin, java-version: 17 }
      - uses: actions/setup-node@v4
        with: { node-version: 20 }
      - uses: actions/setup-python@v5
        with: { python-version: "3.11" }
      - uses: actions/download-artifact@v4
        with: { name: packages }
      - run: tar -xzf packages.tar.gz -C "$RUNNER_TEMP"
      - run: KTRIAL_PACKAGES=$RUNNER_TEMP/packages bindings/test jvm python go node

  image:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: docker build --tag ktrial .
      - run: docker run --rm ktrial run --topic orders -- ktrial status

  release:
    if: github.ref_type == 'tag'
    needs: [test, image]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with: { name: packages }
      - name: Gather the files
        run: |
          tar -xzf packages.tar.gz
          mkdir assets
          cp packages.tar.gz packages/pypi/* packages/npm/* assets
          for folder in packages/bin/*; do
            tar -czf "assets/ktrial-${folder##*/}.tar.gz" -C "$folder" ktrial
          done
          (cd assets && sha256sum -- * >../SHA256SUMS)
      - run: gh release create "$GITHUB_REF_NAME" --draft --generate-notes assets/* SHA256SUMS
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
