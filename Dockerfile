# The service and the CSI controller:       docker build -t headroom .
# The node agent and the CSI driver's node: docker build -t headroom-agent --target agent .

FROM docker.io/library/rust:1.95-trixie AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo build --release --locked --package headroom \
    && cp target/release/headroom /headroom

# These pods run the host's LVM, mkfs and mount through nsenter, which this base has. They need root for that.
FROM docker.io/library/debian:13-slim AS agent
# Debian withdraws superseded versions, so a pinned one would break the build.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libssl3t64 \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /headroom /usr/local/bin/headroom
ENTRYPOINT ["/usr/local/bin/headroom"]
CMD ["agent"]

# glibc and OpenSSL, with no shell or package manager.
FROM gcr.io/distroless/cc-debian13:nonroot AS service
COPY --from=build /headroom /usr/local/bin/headroom
USER 65532:65532
EXPOSE 8099 8081
ENTRYPOINT ["/usr/local/bin/headroom"]
