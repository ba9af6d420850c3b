from typing import Any

from django.contrib import admin
from django.utils.html import format_html, format_html_join

from scheduler.admin.base import ServiceAdmin
from scheduler.admin.buttons import Button
from scheduler.agent import conversations
from scheduler.models import Conversation, Message, Run
from scheduler.templatetags.belfry import NOTHING, badge, code, link, moment

SHOWN = 500


@admin.register(Conversation)
class ConversationAdmin(ServiceAdmin):
    delete = staticmethod(conversations.delete_conversation)
    buttons = [Button("Interrupt", conversations.interrupt, "interrupted", when=lambda each: is_working(each))]
    list_display = ("__str__", "owner_name", "hidden", "last_message")
    list_filter = ("hidden", "read_untrusted_text")
    search_fields = ("title",)
    fields = readonly_fields = ("owner_name", "started_by", "read_untrusted_text", "transcript")

    @admin.display(ordering="updated_at")
    def last_message(self, conversation: Conversation) -> str:
        return moment(conversation.updated_at)

    def started_by(self, conversation: Conversation) -> str:
        return link(Run.objects.filter(conversations=conversation).first())

    def transcript(self, conversation: Conversation) -> str:
        newest = list(conversation.messages.select_related("owning_run").order_by("-pk")[: SHOWN + 1])
        cut = f"Only the last {SHOWN} messages are shown." if len(newest) > SHOWN else ""
        entries = format_html_join("", "<p>{} {} {} {}</p>{}{}", map(entry, reversed(newest[:SHOWN])))
        return format_html("{}{}", cut, entries) if newest else NOTHING


def is_working(conversation: Conversation) -> bool:
    return Run.objects.unfinished().filter(pk__in=conversation.messages.values("owning_run_id")).exists()


def entry(message: Message) -> tuple[Any, ...]:
    return (
        badge(message.role, message.tool),
        badge("untrusted", tone="warn") if message.untrusted else "",
        moment(message.created_at),
        link(message.owning_run) if message.owning_run else "",
        code(message.arguments) if message.arguments else "",
        code(message.text),
    )
