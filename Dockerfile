# See deploy/README.md for how to run this, and what sandboxes need.
FROM --platform=$BUILDPLATFORM golang:1.26-bookworm AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH VERSION
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o /out/ ./cmd/orchestrator

FROM debian:bookworm-slim
RUN apt-get update \
 && apt-get install -y --no-install-recommends bubblewrap ca-certificates curl git openssh-client tini tzdata \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 10001 --user-group --create-home orchestrator \
 && install -d -o orchestrator -g orchestrator -m 700 /var/lib/orchestrator
COPY --from=build /out/orchestrator /usr/local/bin/
ENV ORCHESTRATOR_DATA_DIR=/var/lib/orchestrator
VOLUME /var/lib/orchestrator
# An orchestrator.toml that is mounted here is read.
WORKDIR /etc/orchestrator
USER 10001:10001
EXPOSE 7420
# client.json has the daemon's scheme and port. The probe sends no token, so it need not check the certificate.
HEALTHCHECK --interval=10s --start-period=60s \
  CMD curl -fsSk --noproxy '*' "$(grep -Eom1 'https?://[^"]+' "$ORCHESTRATOR_DATA_DIR/client.json")/readyz" || exit 1
# tini reaps what scripts and git leave behind.
ENTRYPOINT ["tini", "--", "orchestrator"]
# The daemon refuses this address until it has TLS or is told of a proxy. The image cannot know which is true.
CMD ["serve", "--http", "0.0.0.0:7420"]
