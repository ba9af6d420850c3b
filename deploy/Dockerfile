# From the repository's root: docker build --file deploy/Dockerfile --tag belfry .
FROM python:3.12-slim
WORKDIR /srv/belfry
COPY . .
RUN pip install --no-cache-dir --upgrade pip && pip install --no-cache-dir ".[postgres,llm]" --group site
RUN useradd --system belfry
USER belfry
CMD ["uvicorn", "project.asgi:application", "--host", "0.0.0.0", "--port", "8000", "--lifespan", "off"]
