from typing import Any

from django.contrib import admin
from django.db.models import prefetch_related_objects
from django.http import HttpRequest
from django.utils.html import format_html, format_html_join

from reminders import service
from reminders.models import Delivery, Notification
from scheduler.admin import Button, ServiceAdmin, badge, code, link, moment
from scheduler.templatetags.belfry import NOTHING


@admin.register(Notification)
class NotificationAdmin(ServiceAdmin):
    buttons = (
        Button("Mark read", service.mark_read, "marked read", lambda each: each.unread, bulk=True),
        Button("Mark unread", service.mark_unread, "marked unread", lambda each: not each.unread, bulk=True),
    )
    list_display = ("title", "kind", "outcome", "is_unread", "created", "owner_name")
    list_filter = ("status", "in_inbox", "late")
    search_fields = ("title", "body")
    fieldsets = (
        (None, {"fields": ("title", "text", "note", "outcome", "kind", "origin", "owner_name", "created", "read_at")}),
        ("Routing", {"fields": ("routing_intent", "source_channel", "routing_hints", "decided", "enforced")}),
    )

    def prepare_page(self, request: HttpRequest, objects: list[Any]) -> None:
        super().prepare_page(request, objects)
        prefetch_related_objects(objects, "deliveries")

    @admin.display(description="Deliveries")
    def outcome(self, notification: Notification) -> str:
        each = [[link(d, badge(d.status, f"{d.channel}: {d.status}"))] for d in notification.deliveries.all()]
        return format_html_join(" ", "{}", each) or badge(notification.status)

    @admin.display(description="Inbox")
    def is_unread(self, notification: Notification) -> str:
        return badge("unread", tone="busy") if notification.unread else "Read" if notification.in_inbox else NOTHING

    @admin.display(ordering="pk")
    def created(self, notification: Notification) -> str:
        return moment(notification.created_at)

    def text(self, notification: Notification) -> str:
        return code(notification.body) if notification.body else NOTHING

    def origin(self, notification: Notification) -> str:
        return link(getattr(notification, "reminder", None) or getattr(notification, "schedule", None))

    def decided(self, notification: Notification) -> str:
        return in_words(notification.decision)

    def enforced(self, notification: Notification) -> str:
        return in_words(notification.enforced_decision)


def in_words(decision: dict[str, Any] | None) -> str:
    if not decision:
        return NOTHING
    where = ", ".join(decision["channels"]) if decision["should_notify"] else "Suppressed"
    return format_html("<strong>{}</strong> (by {}). {}", where, decision["made_by"], decision["reason"])


@admin.register(Delivery)
class DeliveryAdmin(ServiceAdmin):
    buttons = (Button("Retry", service.retry_delivery, "queued", lambda each: each.status == "failed", bulk=True),)
    list_display = ("title", "channel", "state", "attempts", "error", "delivered", "owner_name")
    list_filter = ("status",)
    list_select_related = ("notification",)  # type: ignore[assignment]
    search_fields = ("notification__title", "channel")
    fields = ("notification", "channel", "state", "attempts", "error", "receipts", "delivered", "copy", "owner_name")

    def title(self, delivery: Delivery) -> str:
        return delivery.notification.title

    @admin.display(description="Status")
    def state(self, delivery: Delivery) -> str:
        return badge(delivery.status)

    def delivered(self, delivery: Delivery) -> str:
        return moment(delivery.delivered_at)

    def copy(self, delivery: Delivery) -> str:
        return code(delivery.text)
