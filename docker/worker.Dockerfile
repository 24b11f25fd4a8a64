# A Beam worker, for Dataflow's --sdk_container_image. From the top of a checkout:
#   docker build -f docker/worker.Dockerfile -t cemat-worker .
# Python and Beam must be the versions that launch the job. For others than these, add
#   --build-arg PYTHON=3.N --build-arg BEAM=2.N.0
# and name them in the tag, where `cemat prepare` looks for them: cemat-worker:py3.N-beam2.N.0
ARG PYTHON=3.11
ARG BEAM=2.78.0
FROM apache/beam_python${PYTHON}_sdk:${BEAM} AS beam

FROM python:${PYTHON}-slim
ARG BEAM
COPY --from=beam /opt/apache/beam /opt/apache/beam
COPY . /src
RUN sed -i "s/^apache-beam==.*/apache-beam==${BEAM}/" /src/constraints.txt \
    && pip install --no-cache-dir -c /src/constraints.txt '/src[dataflow,crawl,s3,kytea,fugashi]' \
    && pip check && rm -r /src
# Dataflow starts a process for each core.
ENV OPENBLAS_NUM_THREADS=1
ENTRYPOINT ["/opt/apache/beam/boot"]
