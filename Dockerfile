FROM python:3.11-slim AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY shared shared
COPY scheduler scheduler
COPY workers workers
COPY console console
RUN python -m venv /opt/datatrans && /opt/datatrans/bin/pip install --no-cache-dir -c constraints.txt .

FROM python:3.11-slim
RUN useradd --uid 10001 --create-home --home-dir /var/lib/datatrans datatrans
COPY --from=build /opt/datatrans /opt/datatrans
ENV PATH=/opt/datatrans/bin:$PATH DATATRANS_HOME=/var/lib/datatrans/home PYTHONUNBUFFERED=1
USER 10001
WORKDIR /var/lib/datatrans
ENTRYPOINT ["datatrans"]
CMD ["--help"]
