# From the repository's root: docker build -f deploy/Dockerfile -t rainbow-broker .
FROM python:3.13-slim

ENV PIP_NO_CACHE_DIR=1 \
    PIP_ROOT_USER_ACTION=ignore \
    PYTHONUNBUFFERED=1 \
    OPENBLAS_NUM_THREADS=1 \
    NUMBA_CACHE_DIR=/var/cache/rainbow-broker

COPY deploy/requirements.txt /src/
RUN pip install -r /src/requirements.txt

COPY LICENSE README.md pyproject.toml /src/
COPY broker_module /src/broker_module
RUN pip install --no-deps /src \
    && pip check \
    && useradd --uid 10001 --create-home rainbow \
    && install -d -o rainbow -g rainbow /data /alerts "$NUMBA_CACHE_DIR"

USER 10001
WORKDIR /data
# Compiles the kernels. On another model of processor, numba compiles them again beside these.
RUN rainbow-broker demo --alerts 300 --seconds 0

EXPOSE 8000 9464
ENTRYPOINT ["rainbow-broker"]
CMD ["run"]
