# A bundle of files, which imgkey builds by itself. With a base image or a RUN, it would go to BuildKit.
FROM scratch
ARG PYTHON_VERSION
LABEL python=$PYTHON_VERSION
COPY requirements.txt /ci/
