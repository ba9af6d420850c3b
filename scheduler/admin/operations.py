"""Holds and workers, which are the administrators' business alone."""

from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import Count, Q
from django.http import HttpRequest

from scheduler import service
from scheduler.actors import Actor
from scheduler.admin.base import ServiceAdmin
from scheduler.admin.buttons import Button
from scheduler.admin.fields import Suggesting
from scheduler.admin.forms import ServiceForm
from scheduler.admin.reading import actor_of
from scheduler.choices import RunStatus
from scheduler.conf import config
from scheduler.models import Hold, Run, Worker
from scheduler.models.operations import DatabaseNow
from scheduler.registry import task_types
from scheduler.templatetags.belfry import badge, moment


class OperatorAdmin(ServiceAdmin):
    def has_module_permission(self, request: HttpRequest) -> bool:
        return super().has_module_permission(request) and actor_of(request).is_administrator

    def get_queryset(self, request: HttpRequest) -> Any:
        rows = self.model.objects.order_by("-pk")
        return rows if self.has_module_permission(request) else rows.none()

    def can_manage(self, request: HttpRequest, obj: Any) -> bool:
        return self.has_module_permission(request)


def known_queues() -> list[str]:
    return sorted({config().DEFAULTS.queue, *(task.queue for task in task_types.values() if task.queue)})


class HoldForm(ServiceForm):
    queue = forms.CharField(required=False, widget=Suggesting(known_queues))
    task_type = forms.CharField(required=False, widget=Suggesting(lambda: sorted(task_types)), label="Or task type")
    reason = forms.CharField(required=False, widget=forms.TextInput({"class": "vLargeTextField"}))


def release(hold: Hold, actor: Actor) -> None:
    service.release(queue=hold.queue, task_type=hold.task_type, actor=actor)


@admin.register(Hold)
class HoldAdmin(OperatorAdmin):
    create = staticmethod(service.hold)
    buttons = (Button("Release", release, "released", bulk=True),)
    form = HoldForm
    list_display = ("on", "reason", "created_by", "since")
    readonly_fields = ("on", "since")

    def get_fieldsets(self, request: HttpRequest, hold: Any = None) -> Any:
        about = "Runs stay queued until the hold is released. Those that are under way go on."
        return [
            (None, {"fields": self.list_display if hold else ("queue", "task_type", "reason"), "description": about})
        ]

    def on(self, hold: Hold) -> str:
        return str(hold)

    def since(self, hold: Hold) -> str:
        return moment(hold.created_at)


@admin.register(Worker)
class WorkerAdmin(OperatorAdmin):
    list_display = ("name", "state", "serves", "running", "concurrency", "started", "last_seen")
    fields = ("name", "state", "host", "pid", "serves", "concurrency", "started", "last_seen", "knows")

    def get_queryset(self, request: HttpRequest) -> Any:
        return super().get_queryset(request).annotate(is_alive=Q(lease_expires_at__gt=DatabaseNow()))

    def prepare_page(self, request: HttpRequest, workers: list[Any]) -> None:
        counts = dict(Run.objects.unfinished(RunStatus.RUNNING).values_list("worker").annotate(Count("pk")))
        for worker in workers:
            worker.running_count = counts.get(worker.name, 0)

    @admin.display(description="Status")
    def state(self, worker: Any) -> str:
        return badge("alive" if worker.is_alive else "dead")

    @admin.display(description="Queues")
    def serves(self, worker: Worker) -> str:
        queues = ", ".join(worker.queues)
        return f"{queues} (in Celery)" if worker.in_celery else queues or "All"

    def running(self, worker: Any) -> int:
        return worker.running_count

    def started(self, worker: Worker) -> str:
        return moment(worker.started_at)

    def last_seen(self, worker: Worker) -> str:
        return moment(worker.ticked_at)

    @admin.display(description="Task types")
    def knows(self, worker: Worker) -> str:
        return ", ".join(worker.task_types)
