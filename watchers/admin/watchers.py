from typing import Any

from django.contrib import admin
from django.core.exceptions import ValidationError
from django.http import HttpRequest

from scheduler.admin import Button, ServiceAdmin, badge, moment
from scheduler.templatetags.belfry import span
from watchers import service
from watchers.admin.forms import WatcherForm, config_fields
from watchers.models import Status, Watcher
from watchers.providers import providers

TONES = {"healthy": "good", "starting": "busy", "rate_limited": "warn", "failing": "warn", "disabled": "bad"}
RECENT_EVENTS = 10


def test_connection(watcher: Watcher, actor: Any) -> None:
    check = service.check_connection(watcher, actor)
    if not check.ok:
        raise ValidationError(check.message)


@admin.register(Watcher)
class WatcherAdmin(ServiceAdmin):
    create = staticmethod(service.create_watcher)
    update = staticmethod(service.update_watcher)
    delete = staticmethod(service.delete_watcher)
    buttons = (
        Button("Test connection", test_connection, lambda _: "The connection works."),
        Button("Poll now", service.poll_now, "queued for a poll", bulk=True),
        Button("Pause", service.pause_watcher, "paused", lambda watcher: watcher.status != Status.PAUSED, bulk=True),
        Button("Resume", service.resume_watcher, "resumed", lambda watcher: not watcher.enabled, bulk=True),
    )
    form = WatcherForm
    change_form_template = "watchers/admin/watcher.html"
    list_display = ("name", "source", "state", "last_poll", "next_poll", "every", "problem", "owner_name")
    list_filter = ("status", "provider")
    list_select_related = ("schedule",)  # type: ignore[assignment]
    search_fields = ("name",)

    def get_fieldsets(self, request: HttpRequest, obj: Any = None) -> Any:
        of_providers = [
            (provider.label, {"fields": list(fields), "classes": ["belfry-provider", f"provider-{name}"]})
            for name, provider in providers.items()
            if (fields := config_fields(name))
        ]
        return [
            (None, {"fields": ["name", "provider", "credential", "poll_interval_seconds", "seen_version"]}),
            *of_providers,
            ("Triage", {"fields": ["rules", "action_prompt"]}),
        ]

    def get_form(self, request: HttpRequest, obj: Any = None, change: bool = False, **kwargs: Any) -> Any:
        declared = {key: field for name in providers for key, field in config_fields(name).items()}
        return super().get_form(request, obj, change, form=type("WatcherForm", (WatcherForm,), declared), **kwargs)

    def render_change_form(self, request: HttpRequest, context: Any, *args: Any, **kwargs: Any) -> Any:
        if watcher := context.get("original"):
            recent = watcher.events.order_by("-pk")[:RECENT_EVENTS]
            context["state"] = self.state(watcher)
            context["times"] = {
                "Last poll": self.last_poll(watcher),
                "Last success": moment(watcher.last_success_at),
                "Next poll": self.next_poll(watcher),
            }
            context["recent"] = [(event, moment(event.created_at), badge(event.disposition)) for event in recent]
        return super().render_change_form(request, context, *args, **kwargs)

    @admin.display(description="Provider", ordering="provider")
    def source(self, watcher: Watcher) -> str:
        return providers[watcher.provider].label if watcher.provider in providers else watcher.provider

    @admin.display(description="Health", ordering="status")
    def state(self, watcher: Watcher) -> str:
        label = "Disabled, tried hourly" if watcher.probing else ""
        return badge(watcher.health, label, TONES.get(watcher.health, "plain"))

    @admin.display(ordering="last_poll_at")
    def last_poll(self, watcher: Watcher) -> str:
        return moment(watcher.last_poll_at)

    @admin.display(ordering="schedule__next_run_at")
    def next_poll(self, watcher: Watcher) -> str:
        return "under way" if watcher.enabled and not watcher.next_poll_at else moment(watcher.next_poll_at)

    @admin.display(ordering="poll_interval_seconds")
    def every(self, watcher: Watcher) -> str:
        return span(watcher.poll_interval_seconds)

    @admin.display(ordering="consecutive_errors")
    def problem(self, watcher: Watcher) -> str:
        return f"{watcher.last_error[:90]} ({watcher.consecutive_errors} in a row)" if watcher.last_error else ""
