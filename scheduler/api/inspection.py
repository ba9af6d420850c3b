"""How a view describes itself in OpenAPI."""

from typing import Any

from drf_spectacular import openapi
from drf_spectacular.plumbing import ResolvedComponent
from rest_framework.settings import api_settings

from scheduler.api.parsing import JSONParser

ERRORS = {
    "Refusal": {"type": "object", "properties": {"detail": {"type": "string"}}, "required": ["detail"]},
    "Mistakes": {"type": "object", "description": "Causes, by field.", "additionalProperties": {}},
}
FAILURES = {
    "400": ("Mistakes", "Bad input, or an action that the object's state doesn't allow."),
    "401": ("Refusal", "Not signed in."),
    "403": ("Refusal", "Not signed in, or not allowed."),
    "404": ("Refusal", "There is no such object, or it is someone else's."),
    "409": ("Mistakes", "The object has changed since the given version."),
}


# `extend_schema` builds on the host's default class. Where that is not drf-spectacular's, it has to come last.
DEFAULT: Any = api_settings.DEFAULT_SCHEMA_CLASS
BASES = (DEFAULT,) if issubclass(DEFAULT, openapi.AutoSchema) else (openapi.AutoSchema, DEFAULT)


class AutoSchema(*BASES):  # type: ignore[misc]
    def map_parsers(self) -> list[Any]:
        return [JSONParser.media_type]

    def get_operation(self, *args: Any, **kwargs: Any) -> Any:
        if operation := super().get_operation(*args, **kwargs):
            for code, (name, description) in FAILURES.items():
                if self.can_fail_with(code):
                    component = ResolvedComponent(name, ResolvedComponent.SCHEMA, ERRORS[name], name)
                    self.registry.register_on_missing(component)
                    content = {"application/json": {"schema": component.ref}}
                    operation["responses"].setdefault(code, {"description": description, "content": content})
        return operation

    def can_fail_with(self, code: str) -> bool:
        return {"404": "{" in self.path, "409": self.method != "GET"}.get(code, True)
