from typing import Any

from django.contrib import admin
from django.db.models import prefetch_related_objects
from django.http import HttpRequest

from scheduler.admin.base import ServiceAdmin
from scheduler.admin.reading import schedule_names
from scheduler.models import Event, Run
from scheduler.templatetags.belfry import NOTHING, clock, code, event_author, event_badge, event_details, link


@admin.register(Event)
class EventAdmin(ServiceAdmin):
    list_display = ("time", "event", "of_schedule", "of_run", "by", "details")
    fields = ("time", "event", "of_schedule", "of_run", "by", "owner_name", "everything")
    sortable_by = ()

    def prepare_page(self, request: HttpRequest, events: list[Any]) -> None:
        prefetch_related_objects(events, schedule_names(request))

    def get_object(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        if event := super().get_object(request, *args, **kwargs):
            self.prepare_page(request, [event])
        return event

    def time(self, event: Event) -> str:
        return clock(event.created_at)

    def event(self, event: Event) -> str:
        return event_badge(event)

    @admin.display(description="Schedule")
    def of_schedule(self, event: Event) -> str:
        return link(event.schedule)

    @admin.display(description="Run")
    def of_run(self, event: Event) -> str:
        return link(Run(pk=event.run_id), f"#{event.run_id}") if event.run_id else NOTHING

    def by(self, event: Event) -> str:
        return event_author(event) or NOTHING

    def details(self, event: Event) -> str:
        return event_details(event)

    @admin.display(description="Data")
    def everything(self, event: Event) -> str:
        return code(event.data)
