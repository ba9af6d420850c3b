"""The admin of a model that is written through a service."""

from collections.abc import Callable, Sequence
from typing import Any

from django.contrib import admin, messages
from django.contrib.admin import helpers
from django.core.handlers.asgi import ASGIRequest
from django.http import Http404, HttpRequest, HttpResponseNotAllowed, HttpResponseRedirect
from django.utils.http import url_has_allowed_host_and_scheme
from django.utils.text import capfirst

from scheduler import access, db
from scheduler.admin.buttons import Button
from scheduler.admin.forms import OBJECTIONS, ServiceForm, objection, show_on
from scheduler.admin.lists import count_up_to
from scheduler.admin.reading import ReadingAdmin, actor_of

MAX_BULK = 1000


class ServiceAdmin(ReadingAdmin):
    """Any active staff user manages their own work here. A function that is left out is a page that isn't offered."""

    create: Callable[..., Any] | None = None  # create(actor=, **fields) returns the new object
    update: Callable[..., Any] | None = None  # update(obj, actor=, **changed)
    delete: Callable[..., Any] | None = None  # delete(obj, actor=)
    buttons: Sequence[Button] = ()

    form = ServiceForm

    def __init__(self, model: Any, admin_site: admin.AdminSite) -> None:
        super().__init__(model, admin_site)
        self.actions = [*(button.as_action() for button in self.buttons if button.bulk), *(self.actions or ())]

    def can_manage(self, request: HttpRequest, obj: Any) -> bool:
        return access.can_manage(actor_of(request), obj)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return self.offers(self.create, request, None)

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return self.offers(self.update, request, obj)

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return self.offers(self.delete, request, obj)

    def offers(self, function: Any, request: HttpRequest, obj: Any) -> bool:
        return bool(function) and self.has_view_permission(request) and (obj is None or self.can_manage(request, obj))

    # Adding, changing and deleting.

    def get_form(self, request: HttpRequest, obj: Any = None, change: bool = False, **kwargs: Any) -> Any:
        def submit(form: ServiceForm) -> Any:
            if obj is None:
                return self.create(actor=form.actor, **form.service_fields())  # type: ignore[misc]
            return self.update(obj, actor=form.actor, **form.service_fields())  # type: ignore[misc]

        form: Any = super().get_form(request, obj, change, **kwargs)
        form.actor, form.submit = actor_of(request), staticmethod(submit)  # the class is made for this request
        return form

    def formfield_for_foreignkey(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        choices = db_field.related_model._default_manager
        if hasattr(choices, "visible_to"):
            kwargs.setdefault("queryset", choices.visible_to(actor_of(request)))
        return super().formfield_for_foreignkey(db_field, request, **kwargs)

    def changeform_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        view = super().changeform_view
        return (db.atomic()(view) if request.method == "POST" else view)(request, *args, **kwargs)

    def save_form(self, request: HttpRequest, form: Any, change: bool) -> Any:
        return form.instance

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        """The service has saved it already."""

    def save_related(self, request: HttpRequest, form: Any, formsets: Any, change: bool) -> None:
        """Inlines are for reading."""

    def delete_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        view = super().delete_view
        if request.method != "POST":
            return view(request, *args, **kwargs)
        try:
            return db.atomic()(view)(request, *args, **kwargs)
        except OBJECTIONS as error:
            messages.error(request, objection(error))
            return HttpResponseRedirect(self.url("changelist"))

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        """Only the objects themselves: what goes with them is the service's business, and may be someone else's."""
        lacking = {self.opts.verbose_name for obj in objs if not self.has_delete_permission(request, obj)}
        names = [f"{capfirst(self.opts.verbose_name)}: {obj}" for obj in objs]
        return names, {self.opts.verbose_name_plural: len(names)}, lacking, []

    def delete_model(self, request: HttpRequest, obj: Any) -> None:
        self.delete(obj, actor=actor_of(request))  # type: ignore[misc]

    @db.atomic()
    def delete_queryset(self, request: HttpRequest, queryset: Any) -> None:
        for obj in queryset:
            self.delete_model(request, obj)

    # Buttons and bulk actions.

    def get_urls(self) -> list[Any]:
        return [self.route("<path:object_id>/do/<slug:name>/", self.button_view, "button"), *super().get_urls()]

    def buttons_for(self, request: HttpRequest, obj: Any) -> list[dict[str, Any]]:
        """For the template `scheduler/admin/buttons.html`."""
        offered = [button for button in self.buttons if button.when(obj)] if self.can_manage(request, obj) else []
        return [
            {
                "button": button,
                "url": self.url("button", obj.pk, button.name),
                "sent": {name: str(getattr(obj, name)) for name in button.sends},
            }
            for button in offered
        ]

    def render_change_form(self, request: HttpRequest, context: Any, *args: Any, **kwargs: Any) -> Any:
        context |= {"has_socket": isinstance(request, ASGIRequest), "has_history": bool(self.update)}
        if obj := context.get("original"):
            context["buttons"] = self.buttons_for(request, obj)
        return super().render_change_form(request, context, *args, **kwargs)

    def button_view(self, request: HttpRequest, object_id: str, name: str) -> Any:
        obj = self.visible_object(request, object_id)
        button = next((button for button in self.buttons if button.name == name), None)
        if button is None:
            raise Http404
        form = button.form(request.POST if request.method == "POST" else None) if button.form else None
        if request.method == "POST" and (form is None or form.is_valid()):
            fields = form.cleaned_data if form else {key: request.POST.get(key, "") for key in button.sends}
            subject = f"“{obj}”"
            try:
                result = button.function(obj, actor=actor_of(request), **fields)
                messages.success(request, button.message(subject, result))
                return self.go_back(request, obj)
            except OBJECTIONS as error:
                if form is None:
                    messages.error(request, objection(error))
                    return self.go_back(request, obj)
                show_on(form, error)
        if form is None:
            return HttpResponseNotAllowed(["POST"])
        fieldset = helpers.Fieldset(form, fields=list(form.fields), description=form.__doc__)  # type: ignore[arg-type]
        context = {"title": button.label, "subtitle": str(obj), "form": form, "fieldset": fieldset}
        return self.page(request, "button_form.html", obj, **context, media=self.media + form.media)

    def go_back(self, request: HttpRequest, obj: Any) -> HttpResponseRedirect:
        asked = request.POST.get("next", "")
        if asked.startswith("/") and url_has_allowed_host_and_scheme(asked, allowed_hosts=None):
            return HttpResponseRedirect(asked)
        still_there = obj.pk and self.get_queryset(request).filter(pk=obj.pk).exists()
        return HttpResponseRedirect(self.url("change", obj.pk) if still_there else self.url("changelist"))

    def response_action(self, request: HttpRequest, queryset: Any, *args: Any, **options: Any) -> Any:
        form = self.action_form(request.POST)
        form.is_valid()
        if form.cleaned_data.get("select_across") and count_up_to(queryset, MAX_BULK) > MAX_BULK:
            messages.error(request, f"An action takes at most {MAX_BULK:,} at once. Narrow the list first.")
            return None
        try:
            return super().response_action(request, queryset, *args, **options)
        except OBJECTIONS as error:
            messages.error(request, objection(error))
            return None
