# The server, with PostgreSQL for its private database:
#
#   docker build -t rollfarm .
#   docker run -p 127.0.0.1:7640:7640 -e ROLLFARM_ADMIN_TOKEN -e ROLLFARM_ALLOW_PLAIN_HTTP=true \
#     -v rollfarm:/var/lib/rollfarm rollfarm
#
# Set DATABASE_URL to use another database instead, and ROLLFARM_TLS_CERT and ROLLFARM_TLS_KEY in place of plain HTTP.

FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo build --profile dist --locked && cp target/dist/rollfarm /usr/local/bin/

# The Debian release fixes PostgreSQL's major version, and a volume's data opens only with the one that made it.
FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl postgresql-common tini \
    && echo 'create_main_cluster = false' >> /etc/postgresql-common/createcluster.conf \
    && apt-get install -y --no-install-recommends postgresql-15 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --home-dir /var/lib/rollfarm --shell /usr/sbin/nologin rollfarm \
    && install -d -o rollfarm -g rollfarm -m 0700 /var/lib/rollfarm
COPY --from=build /usr/local/bin/rollfarm /usr/local/bin/

USER 10001:10001
ENV HOME=/var/lib/rollfarm \
    ROLLFARM_DATA_DIR=/var/lib/rollfarm/data \
    ROLLFARM_LISTEN=0.0.0.0:7640
VOLUME /var/lib/rollfarm
EXPOSE 7640
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s \
    CMD curl --fail --silent --insecure --noproxy '*' "http${ROLLFARM_TLS_CERT:+s}://127.0.0.1:${ROLLFARM_LISTEN##*:}/readyz" || exit 1

# tini reaps the processes that a crashed Postgres leaves behind.
ENTRYPOINT ["tini", "--", "rollfarm"]
CMD ["serve"]
