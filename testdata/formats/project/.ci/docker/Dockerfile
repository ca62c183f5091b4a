FROM scratch AS bundle
COPY pin /

FROM registry.invalid/base:1
ARG VERSION
COPY --from=torch . /torch
COPY --from=triton . /triton
