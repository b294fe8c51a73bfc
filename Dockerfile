FROM rust:1.94-slim-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --profile dist -p ktrial-cli && strip target/dist/ktrial

FROM debian:bookworm-slim
COPY --from=build /source/target/dist/ktrial /usr/local/bin/
USER 65534
EXPOSE 9092
# The control API listens on loopback alone, so reach it with `docker exec NAME ktrial …`.
HEALTHCHECK --interval=2s CMD ["ktrial", "status"]
ENTRYPOINT ["ktrial"]
CMD ["serve", "--host", "0.0.0.0", "--advertised-host", "localhost"]
