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
    timeout-minutes: 60
    env:
      CARGO_TARGET_DIR: ${{ github.workspace }}/target
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      # The oldest Rust that Cargo.toml promises.
      - run: rustup toolchain install 1.95 --profile minimal --component clippy,rustfmt && rustup default 1.95
      - uses: Swatinem/rust-cache@v2
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: .ci/run

  images:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: hadolint/hadolint-action@v3.1.0
      - name: Build and run the service's image
        run: |
          docker build --tag headroom .
          docker run --rm --read-only headroom demo --once
      - name: Build and run the agent's image
        run: |
          docker build --tag headroom-agent --target agent .
          docker run --rm headroom-agent --version
          docker run --rm --entrypoint nsenter headroom-agent --version
