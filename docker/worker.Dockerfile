# A Beam worker, for Dataflow's --sdk_container_image. From the top of a checkout:
#   docker build -f docker/worker.Dockerfile -t cemat-worker .
# Python and Beam must be the versions that launch the job.
FROM apache/beam_python3.11_sdk:2.78.0 AS beam

FROM python:3.11-slim
COPY --from=beam /opt/apache/beam /opt/apache/beam
COPY . /src
RUN pip install --no-cache-dir -c /src/constraints.txt '/src[dataflow,crawl,s3,kytea,fugashi]' \
    && pip check && rm -r /src
# Dataflow starts a process for each core.
ENV OPENBLAS_NUM_THREADS=1
ENTRYPOINT ["/opt/apache/beam/boot"]
