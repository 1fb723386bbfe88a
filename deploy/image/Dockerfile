# The image of coordinators and workers. Put the binary beside this file first:
#   cp target/release/nigari deploy/image/ && docker build -t nigari deploy/image

# It needs a shell, for local-exec, and a glibc at least as new as the one that the binary was built with.
# Unless it has git and ssh, it needs apt too.
ARG BASE_IMAGE=debian:trixie-slim
# Only its list of certificate authorities is used.
ARG CERTIFICATES_IMAGE=alpine:3.22

FROM ${CERTIFICATES_IMAGE} AS certificates

FROM ${BASE_IMAGE}
COPY --from=certificates /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
# `init` fetches modules with these, and provisioners often call them.
RUN command -v git && command -v ssh || { \
        apt-get update \
        && apt-get install --yes --no-install-recommends git openssh-client \
        && rm -rf /var/lib/apt/lists/*; \
    }
RUN echo 'nigari:x:65532:65532::/tmp:/bin/sh' >>/etc/passwd \
    && mkdir -p /var/lib/nigari \
    && chown 65532:65532 /var/lib/nigari
COPY nigari /usr/local/bin/nigari
USER 65532:65532
WORKDIR /var/lib/nigari
EXPOSE 7700 7780 7790
ENTRYPOINT ["/usr/local/bin/nigari"]
