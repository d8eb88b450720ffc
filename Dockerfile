# mmda for an NVIDIA GPU. PyTorch's wheels bring CUDA along, so the host needs only its driver.
FROM python:3.12-slim

# OpenCV needs libGL and glib, and Triton a C compiler for its launcher.
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev libgl1 libglib2.0-0 \
    && rm -rf /var/lib/apt/lists/*
COPY . /src
RUN pip install --no-cache-dir '/src[onnx]' && rm -rf /src

WORKDIR /work
ENTRYPOINT ["mmda"]
