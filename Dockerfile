FROM --platform=$BUILDPLATFORM golang:1.26 AS build
ARG TARGETOS TARGETARCH VERSION
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -o /out/callsign \
      -ldflags "-s -w -X github.com/callsign-mq/callsign/internal/base/version.release=$VERSION" ./cmd/callsign \
    && mkdir /out/data

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/callsign /usr/bin/callsign
COPY --from=build --chown=65532:65532 /out/data /data
USER 65532:65532
VOLUME /data
EXPOSE 8585
ENTRYPOINT ["/usr/bin/callsign"]
# A container must listen beyond its own loopback, so the configuration has to
# name users or say "anonymous: true".
CMD ["serve", "--config", "/etc/callsign/callsign.yaml", "--data", "/data", "--listen", "0.0.0.0:8585"]
