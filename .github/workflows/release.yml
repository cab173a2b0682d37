name: Release

on:
  push:
    tags: ["v[0-9]*"]

# The jobs that compile or run code cannot write. Those that can write only upload what the others made.
permissions: {}

# Not the group of ci.yml, which would then wait for its own caller.
concurrency:
  group: publish-${{ github.ref }}

defaults:
  run:
    shell: bash

jobs:
  chart:
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: read
    outputs:
      version: ${{ steps.names.outputs.version }}
      image: ${{ steps.names.outputs.image }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Check the tag and name the images
        id: names
        run: |
          version=$(scripts/check-version "$GITHUB_REF_NAME")
          echo "version=$version" >>"$GITHUB_OUTPUT"
          echo "image=ghcr.io/${GITHUB_REPOSITORY,,}" >>"$GITHUB_OUTPUT"
      - name: Package the chart
        env:
          IMAGE: ${{ steps.names.outputs.image }}
        run: scripts/package-chart "$IMAGE"
      - uses: actions/upload-artifact@v7
        with:
          name: asset-chart
          path: dist/
          if-no-files-found: error
          retention-days: 7

  ci:
    needs: chart
    permissions:
      contents: read
    uses: ./.github/workflows/ci.yml

  binaries:
    needs: chart
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    # Debian 12, though the images have 13: a binary may need a glibc and an OpenSSL as new as those it was linked to.
    container: rust:1.95-bookworm
    timeout-minutes: 45
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: scripts/release
      - uses: actions/upload-artifact@v7
        with:
          name: asset-binary-${{ matrix.arch }}
          path: dist/
          if-no-files-found: error
          retention-days: 7

  images:
    needs: chart
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    permissions:
      contents: read
    env:
      ARCH: ${{ matrix.arch }}
      IMAGE: ${{ needs.chart.outputs.image }}
      VERSION: ${{ needs.chart.outputs.version }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Build, run and save both images
        run: |
          service=$IMAGE:$VERSION-$ARCH
          agent=$IMAGE-agent:$VERSION-$ARCH
          labels=(
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
            --label "org.opencontainers.image.revision=$GITHUB_SHA"
            --label "org.opencontainers.image.version=$VERSION"
          )
          docker build "${labels[@]}" --tag "$service" --target service .
          docker build "${labels[@]}" --tag "$agent" --target agent .

          docker run --rm --read-only "$service" demo --once
          test "$(docker run --rm "$agent" --version)" = "headroom $VERSION"
          docker run --rm --entrypoint nsenter "$agent" --version

          docker save --output "$RUNNER_TEMP/images-$ARCH.tar" "$service" "$agent"
      - uses: actions/upload-artifact@v7
        with:
          name: images-${{ matrix.arch }}
          path: ${{ runner.temp }}/images-${{ matrix.arch }}.tar
          if-no-files-found: error
          retention-days: 7

  registry:
    needs: [chart, ci, binaries, images]
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      contents: read
      packages: write
    env:
      IMAGE: ${{ needs.chart.outputs.image }}
      VERSION: ${{ needs.chart.outputs.version }}
    steps:
      # The registry would let a moved tag replace images that clusters already run.
      - name: Refuse a version that is already released
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          released=$(gh api --paginate "repos/$GITHUB_REPOSITORY/releases" --jq '.[].tag_name')
          if grep -qxF "v$VERSION" <<<"$released"; then
            echo "::error::v$VERSION already has a release. Release a new version instead."
            exit 1
          fi
      - uses: actions/download-artifact@v8
        with:
          pattern: images-*
          merge-multiple: true
      - uses: actions/download-artifact@v8
        with:
          name: asset-chart
      - name: Log in
        env:
          TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
      - name: Push the images
        run: |
          docker load --input images-amd64.tar
          docker load --input images-arm64.tar
          for name in "$IMAGE:$VERSION" "$IMAGE-agent:$VERSION"; do
            docker push "$name-amd64"
            docker push "$name-arm64"
            docker buildx imagetools create --tag "$name" "$name-amd64" "$name-arm64"
          done
      # After the images, so that no chart names an image that is missing.
      - name: Push the chart
        run: helm push "headroom-$VERSION.tgz" "oci://$IMAGE/charts"

  release:
    needs: [chart, registry]
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          pattern: asset-*
          merge-multiple: true
          path: dist
      - name: Create the release
        env:
          GH_TOKEN: ${{ github.token }}
          IMAGE: ${{ needs.chart.outputs.image }}
          VERSION: ${{ needs.chart.outputs.version }}
        run: |
          cat >notes.md <<EOF
              helm install headroom oci://$IMAGE/charts/headroom --version $VERSION -n headroom --create-namespace

          The chart runs \`$IMAGE:$VERSION\` and \`$IMAGE-agent:$VERSION\`, for amd64 and arm64.
          The binaries are for Linux with glibc 2.36 or later and OpenSSL 3.
          EOF
          flags=()
          if [[ $VERSION == *-* ]]; then
            flags+=(--prerelease)
          fi
          gh release create "v$VERSION" dist/* --repo "$GITHUB_REPOSITORY" --verify-tag \
            --title "Headroom $VERSION" --notes-file notes.md "${flags[@]}"
