# Training and translation on NVIDIA GPUs. From the top of a checkout:
#   docker build -f docker/train.Dockerfile -t cemat-train .
#   docker run --gpus all -v "$PWD/out:/out" cemat-train /out/shards --out /out/run --objective cemat
# On x86-64, PyPI's torch brings its own CUDA libraries. The host supplies the driver.
FROM python:3.11-slim
COPY . /src
RUN pip install --no-cache-dir -c /src/constraints.txt '/src[translate,kytea,fugashi,gcs,s3]' \
    && pip check && rm -r /src
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility
ENTRYPOINT ["cemat-train"]
