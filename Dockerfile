FROM python:3.11-slim-bookworm AS build
WORKDIR /src
# The locked dependencies come first, so that a change to the code does not install them again.
COPY requirements-scale-out.txt ./
RUN python -m venv /opt/kernelshift \
 && /opt/kernelshift/bin/pip install --no-cache-dir -r requirements-scale-out.txt
COPY pyproject.toml README.md ./
COPY core core
COPY app app
COPY migrations migrations
RUN /opt/kernelshift/bin/pip install --no-cache-dir --no-deps .

FROM python:3.11-slim-bookworm
RUN useradd --uid 10001 --create-home kernelshift \
 && install --directory --owner kernelshift --mode 700 /data /files
COPY --from=build /opt/kernelshift /opt/kernelshift
ENV PATH=/opt/kernelshift/bin:$PATH \
    KERNELSHIFT_DATA_DIR=/data \
    NUMBA_CACHE_DIR=/home/kernelshift/numba
USER 10001
# As this user, because numba reads only a cache that it can also write to.
RUN python -m kernelshift_server.jobs.warm_up
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/healthz'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["kernelshift"]
CMD ["serve", "--host", "0.0.0.0"]
