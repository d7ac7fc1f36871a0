# Any image with Python 3.11 or newer as python3, and its venv module.
ARG BASE_IMAGE=python:3.13-slim

FROM ${BASE_IMAGE} AS build
# For a package mirror. They reach pip as variables, and stay out of the final image.
ARG PIP_INDEX_URL
ARG PIP_CERT
RUN python3 -m venv /opt/raydrift
ENV PATH=/opt/raydrift/bin:$PATH PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /src
COPY requirements.lock .
RUN pip install --no-compile --require-hashes --no-deps -r requirements.lock \
    && python3 -m compileall -q -j 0 --invalidation-mode unchecked-hash /opt/raydrift/lib
COPY pyproject.toml README.md ./
COPY reconciler reconciler
RUN pip install --no-compile --no-deps --no-build-isolation . \
    && pip uninstall --yes flit_core setuptools pip \
    && python3 -m compileall -q -j 0 --invalidation-mode unchecked-hash /opt/raydrift/lib/*/site-packages/reconciler

FROM ${BASE_IMAGE}
# Slim images drop the standard library's bytecode, and a read-only root cannot cache it.
RUN python3 -c "import compileall, re, sysconfig; compileall.compile_dir(sysconfig.get_path('stdlib'), quiet=2, rx=re.compile('/tests?/|site-packages|idlelib'))"
COPY --from=build /opt/raydrift /opt/raydrift
ENV PATH=/opt/raydrift/bin:$PATH PYTHONDONTWRITEBYTECODE=1
USER 65532:65532
ENTRYPOINT ["raydrift"]
CMD ["--help"]
