"""A service function, offered as a button on an object's page and as a bulk action on its list."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.contrib.admin.utils import model_ngettext
from django.http import HttpRequest

from scheduler.admin.forms import OBJECTIONS, objection

SHOWN_OBJECTIONS = 5


@dataclass(frozen=True)
class Button:
    label: str
    function: Callable[..., Any]  # called as function(obj, actor=actor, **fields)
    done: str | Callable[[Any], str]  # ends "“X” was ...", or makes a whole message of the result
    when: Callable[[Any], Any] = bool  # whether an object's page offers it
    bulk: bool = False
    form: type[forms.Form] | None = None  # asked for on a page of its own; its cleaned data are the fields
    sends: tuple[str, ...] = ()  # attributes passed as they were when the page was drawn, such as "version"
    danger: bool = False

    @property
    def name(self) -> str:
        return self.label.lower().replace(" ", "_")

    def message(self, subject: str, result: Any) -> str:
        return self.done(result) if callable(self.done) else f"{subject} was {self.done}."

    def as_action(self) -> Callable[..., None]:
        def action(model_admin: Any, request: HttpRequest, queryset: Any) -> None:
            done, objections = 0, Counter[str]()
            for obj in queryset:
                try:
                    self.function(obj, actor=model_admin.actor(request))
                    done += 1
                except OBJECTIONS as error:
                    objections[objection(error)] += 1
            if done:
                were = "was" if done == 1 else "were"
                messages.success(request, f"{done} {model_ngettext(queryset, done)} {were} {self.done}.")
            for text, count in objections.most_common(SHOWN_OBJECTIONS):
                messages.error(request, f"{count} left unchanged: {text}")

        action.__name__ = self.name
        return admin.action(description=self.label)(action)
