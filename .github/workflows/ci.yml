name: CI

on:
  push:
    branches: [main]
  pull_request:
  # A release publishes nothing until these jobs pass.
  workflow_call:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-24.04
    # The oldest Rust that Cargo.toml promises, on Debian, whose packages the LVM test guest is built from.
    container: rust:1.95-bookworm
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      # The container's user does not own the checkout.
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: rustup component add clippy rustfmt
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
