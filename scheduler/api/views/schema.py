"""The OpenAPI schema of whichever Belfry apps the host has included, and a page to browse it."""

import threading
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from importlib.resources import files
from typing import Any

from django.conf import settings
from django.http import HttpResponse
from django.middleware.csrf import get_token
from django.utils.html import format_html
from drf_spectacular import generators
from drf_spectacular.settings import SPECTACULAR_DEFAULTS, patched_settings
from rest_framework.negotiation import BaseContentNegotiation
from rest_framework.request import Request
from rest_framework.response import Response

from scheduler.api.base import View

SWAGGER_UI = files("drf_spectacular_sidecar") / "static" / "drf_spectacular_sidecar" / "swagger-ui-dist"
ASSETS = {
    "swagger-ui.css": SWAGGER_UI,
    "swagger-ui-bundle.js": SWAGGER_UI,
    "api-docs.js": files("scheduler") / "static" / "scheduler",
}
PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Belfry API</title>
<link rel="icon" href="data:,">
<link rel="stylesheet" href="swagger-ui.css">
<div id="docs" data-csrf-header="{}" data-csrf-token="{}"></div>
<script src="swagger-ui-bundle.js"></script>
<script src="api-docs.js"></script>
</html>"""

patching = threading.Lock()


class BelfryEndpoints(generators.EndpointEnumerator):
    def should_include_endpoint(self, path: str, callback: Any) -> bool:
        return super().should_include_endpoint(path, callback) and issubclass(callback.cls, View)


class Generator(generators.SchemaGenerator):
    endpoint_inspector_cls = BelfryEndpoints


def release() -> str:
    try:
        return version("django-belfry")
    except PackageNotFoundError:
        return "unreleased"


@cache
def openapi(urlconf: Any) -> dict[str, Any]:
    """Built on drf-spectacular's defaults, whatever the host has chosen for its own schema."""
    fixed = ("SERVE_", "DEFAULT_GENERATOR_CLASS")
    options = {name: value for name, value in SPECTACULAR_DEFAULTS.items() if not name.startswith(fixed)}
    options |= {
        "TITLE": "Belfry",
        "DESCRIPTION": "Schedules, reminders and watchers, with every occurrence accounted for.",
        "VERSION": release(),
        "COMPONENT_SPLIT_REQUEST": True,
        "POSTPROCESSING_HOOKS": [],
    }
    with patching, patched_settings(options):
        return Generator(urlconf=urlconf).get_schema(public=True)


class AnyAccept(BaseContentNegotiation):
    def select_renderer(self, request: Any, renderers: Any, format_suffix: Any = None) -> Any:
        return renderers[0], renderers[0].media_type


class Unlisted(View):
    schema: Any = None
    content_negotiation_class: Any = AnyAccept


class SchemaView(Unlisted):
    def get(self, request: Request, **kwargs: Any) -> Response:
        return Response(openapi(getattr(request, "urlconf", settings.ROOT_URLCONF)))


class DocsView(Unlisted):
    """It serves its own scripts, so it needs no CDN, template engine or installed app."""

    def get(self, request: Request, asset: str = "", **kwargs: Any) -> Any:
        if not asset:
            header = settings.CSRF_HEADER_NAME.removeprefix("HTTP_").replace("_", "-")
            return HttpResponse(format_html(PAGE, header, get_token(request)))
        content_type = "text/css" if asset.endswith(".css") else "text/javascript"
        headers = {"Cache-Control": "private, max-age=3600"}
        return HttpResponse((ASSETS[asset] / asset).read_bytes(), f"{content_type}; charset=utf-8", headers=headers)
