# From the top of the repository:
#
#   docker build -f deploy/Dockerfile --build-arg VERSION=v1.2.3 -t rootmeta .
#   docker run --rm rootmeta demo
#   docker run --network host -v rootmeta:/data rootmeta
#
# Clients dial each server at the address that it advertises, so publishing one port is not enough:
# use the host's network, or publish the ports that --server-port gives too, with --listen and --advertise.

FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath \
      -ldflags "-s -w -X github.com/rootmeta/rootmeta/internal/base/version.stamped=$VERSION" -o /rootmeta ./cmd/rootmeta \
 && mkdir -p /skeleton/data /anybody/tmp && chmod 1777 /anybody/tmp

FROM scratch
# For S3 over HTTPS.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build --chown=65532:65532 /skeleton/ /
COPY --from=build /anybody/ /
COPY --from=build /rootmeta /usr/local/bin/rootmeta
USER 65532:65532
WORKDIR /data
VOLUME /data
ENTRYPOINT ["/usr/local/bin/rootmeta"]
CMD ["standalone", "--data", "/data", "--http", "127.0.0.1:7601"]
