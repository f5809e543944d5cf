# From the repository's root: docker build -f deploy/Dockerfile -t poolproof .
FROM python:3.14-slim AS build
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY harness harness
COPY scenarios scenarios
COPY examples examples
RUN python -m venv /opt/poolproof && /opt/poolproof/bin/pip install --no-cache-dir .

FROM python:3.14-slim
COPY --from=build /opt/poolproof /opt/poolproof
ENV PATH=/opt/poolproof/bin:$PATH PYTHONUNBUFFERED=1
USER 65534:65534
WORKDIR /tmp
ENTRYPOINT ["poolproof"]
CMD ["probe"]
