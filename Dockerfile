# Serves one model:
#   docker build --build-arg MODEL=tickets.firth -t tickets .
#   docker run -p 8000:8000 -e FIRTH_TOKEN=secret tickets
FROM python:3.13-slim

# A transformer or a pretrained encoder needs serve,onnx.
ARG EXTRAS=serve
COPY pyproject.toml README.md LICENSE /source/
COPY src /source/src
RUN pip install --no-cache-dir "/source[$EXTRAS]" && rm -r /source

# One build of the kernels then serves every processor with AVX2.
ENV NUMBA_CACHE_DIR=/opt/kernels NUMBA_CPU_NAME=x86-64-v3 NUMBA_CPU_FEATURES=+avx2,+fma HF_HOME=/opt/hub
ARG MODEL=model.firth
COPY $MODEL /opt/model.firth
RUN firth serve /opt/model.firth --dry-run && chmod -R a+rX /opt

USER nobody
EXPOSE 8000
CMD ["firth", "serve", "/opt/model.firth", "--host", "0.0.0.0", "--port", "8000"]
