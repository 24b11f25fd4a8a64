# Training and translation on NVIDIA GPUs. From the top of a checkout:
#   docker build -f docker/train.Dockerfile -t cemat-train .
#   docker run --gpus all -v "$PWD/out:/out" cemat-train /out/shards --out /out/run --objective cemat
# On x86-64, PyPI's torch brings its own CUDA 13 libraries. The host supplies the driver. For one
# older than 580, or for a V100, add: --build-arg TORCH_INDEX=https://download.pytorch.org/whl/cu126
FROM python:3.11-slim
# With `compute.compile`, torch and Triton build small C and C++ programs at the first step.
RUN apt-get update && apt-get install --yes --no-install-recommends g++ \
    && rm -r /var/lib/apt/lists/*
COPY . /src
ARG TORCH_INDEX=https://pypi.org/simple
RUN pip install --no-cache-dir --index-url "$TORCH_INDEX" "$(grep ^torch== /src/constraints.txt)" \
    && pip install --no-cache-dir -c /src/constraints.txt '/src[translate,kytea,fugashi,gcs,s3,wandb]' \
    && pip check && rm -r /src
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility
# GKE mounts the driver here, and leaves it to the image to look there.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64 PATH=$PATH:/usr/local/nvidia/bin
ENTRYPOINT ["cemat-train"]
