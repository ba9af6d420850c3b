from typing import Any

from django import forms
from django.contrib import admin, messages
from django.http import HttpRequest
from django.utils.decorators import method_decorator
from django.utils.html import format_html
from django.utils.text import capfirst
from django.views.decorators.debug import sensitive_post_parameters, sensitive_variables

from reminders import channels, service
from reminders.models import ChannelBinding
from scheduler.actors import Actor
from scheduler.admin import Button, ServiceAdmin, ServiceForm, badge

SECRET_FIELDS = ("secret", "token")


class CodeForm(forms.Form):
    """Enter the code that was sent to the address."""

    code = forms.CharField()


def address_inputs() -> dict[str, forms.Field]:
    """A field for each name that any channel's address has."""
    users: dict[str, list[str]] = {}
    for channel in channels.connectable().values():
        for name in channel.address_fields:
            users.setdefault(name, []).append(channel.label)
    return {
        name: forms.CharField(
            label="URL" if name == "url" else capfirst(name.replace("_", " ")),
            required=False,
            widget=(forms.PasswordInput if name in SECRET_FIELDS else forms.TextInput)(
                {"class": "vLargeTextField", "autocomplete": "new-password"}
            ),
            help_text=f"For {' or '.join(labels)}.",
        )
        for name, labels in users.items()
    }


def is_connected(binding: ChannelBinding) -> bool:
    return binding.status == ChannelBinding.Status.CONNECTED


@admin.register(ChannelBinding)
class ChannelAdmin(ServiceAdmin):
    delete = staticmethod(service.disconnect_channel)
    buttons = (
        Button("Send a test", service.send_test, "sent a test, whose receipt is under Deliveries", is_connected),
        Button("Confirm", service.confirm_channel, "connected", lambda each: each.awaits_code, form=CodeForm),
        Button(
            "Make default",
            service.set_default_channel,
            "made the default",
            lambda each: is_connected(each) and not each.is_default,
        ),
        Button(
            "Unset default",
            lambda binding, actor: service.set_default_channel(binding, False, actor),
            "unset as the default",
            lambda each: each.is_default,
        ),
    )
    list_display = ("label", "description", "state", "is_default", "error", "owner_name")
    list_filter = ("status",)
    search_fields = ("kind", "description")

    @staticmethod
    def create(actor: Actor, kind: str, **address: Any) -> ChannelBinding:
        return service.connect_address(actor.user, kind, address, actor)

    def get_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        return self.list_display if obj else ("kind", *address_inputs())

    def get_form(self, request: HttpRequest, obj: Any = None, change: bool = False, **kwargs: Any) -> Any:
        if obj is None:
            kinds = forms.ChoiceField(choices=[(kind, each.label) for kind, each in channels.connectable().items()])
            kwargs["form"] = type("ConnectForm", (ServiceForm,), {"kind": kinds, **address_inputs()})
        return super().get_form(request, obj, change, **kwargs)

    @method_decorator([sensitive_post_parameters(), sensitive_variables()])
    def changeform_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        return super().changeform_view(request, *args, **kwargs)

    def response_add(self, request: HttpRequest, obj: Any, post_url_continue: Any = None) -> Any:
        if obj.link:
            messages.info(request, format_html('To finish, <a href="{}">open Telegram</a> and press Start.', obj.link))
        elif obj.awaits_code:
            messages.info(request, "A code is on its way to that address. Open the channel and choose Confirm.")
        elif obj.secret and not request.POST.get("secret"):
            # A page of its own, as messages may be kept in a cookie.
            return self.page(request, "signing_secret.html", obj, title="Signing secret", secret=obj.secret)
        return super().response_add(request, obj, post_url_continue)

    @admin.display(description="Status")
    def state(self, binding: ChannelBinding) -> str:
        return badge(binding.status, tone="bad" if binding.status == ChannelBinding.Status.DISCONNECTED else "")
