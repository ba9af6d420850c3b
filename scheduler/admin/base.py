"""The admin of a model that is read through `visible_to` and written through a service."""

from collections.abc import Callable, Sequence
from typing import Any

from django.contrib import admin, messages
from django.contrib.admin import helpers
from django.contrib.admin.utils import unquote
from django.contrib.auth import get_user_model
from django.core.exceptions import BadRequest
from django.core.handlers.asgi import ASGIRequest
from django.db.models import Prefetch, Q, prefetch_related_objects
from django.http import Http404, HttpRequest, HttpResponseNotAllowed, HttpResponseRedirect
from django.template.response import TemplateResponse
from django.urls import path, reverse
from django.utils.http import url_has_allowed_host_and_scheme
from django.utils.text import capfirst

from scheduler import access, db
from scheduler.actors import Actor
from scheduler.admin.buttons import Button
from scheduler.admin.forms import OBJECTIONS, ServiceForm, objection, show_on
from scheduler.admin.lists import UncountedList, count_up_to
from scheduler.models import Schedule
from scheduler.models.encrypted import SealedField
from scheduler.templatetags.belfry import NOTHING

MAX_BULK = 1000
MAX_MATCHED = 500


def actor_of(request: HttpRequest) -> Actor:
    return Actor(request.user, source="admin")


def schedule_names(request: HttpRequest) -> Any:
    return Prefetch("schedule", Schedule.objects.visible_to(actor_of(request)).only("name"))


class ServiceAdmin(admin.ModelAdmin):
    """Any active staff user manages their own work here. A function that is left out is a page that isn't offered."""

    create: Callable[..., Any] | None = None  # create(actor=, **fields) returns the new object
    update: Callable[..., Any] | None = None  # update(obj, actor=, **changed)
    delete: Callable[..., Any] | None = None  # delete(obj, actor=)
    buttons: Sequence[Button] = ()

    form = ServiceForm
    change_form_template = "scheduler/admin/change_form.html"
    change_list_template = "scheduler/admin/change_list.html"
    list_per_page = 50
    list_select_related: Any = ()  # never the owner, who may live in another database
    show_facets = admin.ShowFacets.NEVER
    ordering: Any = ("-pk",)
    actor = staticmethod(actor_of)

    class Media:
        css = {"all": ["scheduler/admin.css"]}
        js = ["scheduler/events.js", "scheduler/live.js"]

    def __init__(self, model: Any, admin_site: admin.AdminSite) -> None:
        super().__init__(model, admin_site)
        self.actions = [*(button.as_action() for button in self.buttons if button.bulk), *(self.actions or ())]
        self.has_owner = hasattr(model, "owner")

    # Who sees and does what.

    def get_queryset(self, request: HttpRequest) -> Any:
        return self.model.objects.visible_to(actor_of(request)).order_by(*self.get_ordering(request))

    def can_manage(self, request: HttpRequest, obj: Any) -> bool:
        return access.can_manage(actor_of(request), obj)

    def has_module_permission(self, request: HttpRequest) -> bool:
        return self.admin_site.has_permission(request)

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return self.has_module_permission(request)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return self.offers(self.create, request, None)

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return self.offers(self.update, request, obj)

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return self.offers(self.delete, request, obj)

    def offers(self, function: Any, request: HttpRequest, obj: Any) -> bool:
        return bool(function) and self.has_view_permission(request) and (obj is None or self.can_manage(request, obj))

    def visible_object(self, request: HttpRequest, object_id: str) -> Any:
        obj = self.get_object(request, unquote(object_id))
        if obj is None or not self.has_view_permission(request, obj):
            raise Http404
        return obj

    # Lists.

    def get_changelist(self, request: HttpRequest, **kwargs: Any) -> Any:
        return UncountedList

    def get_changelist_instance(self, request: HttpRequest) -> Any:
        if "%00" in request.GET.urlencode():
            raise BadRequest("NUL characters are not allowed.")
        changelist = super().get_changelist_instance(request)
        changelist.title = capfirst(self.opts.verbose_name_plural)
        return changelist

    def prepare_page(self, request: HttpRequest, objects: list[Any]) -> None:
        """Fetch, for a whole page at once, what its columns need."""
        if self.has_owner:
            prefetch_related_objects(objects, "owner")

    @admin.display(description="Owner")
    def owner_name(self, obj: Any) -> str:
        owner = getattr(obj, "owner", None)
        return owner.get_username() if owner else NOTHING

    def lookup_allowed(self, lookup: str, value: Any, request: Any = None) -> bool:
        sealed = {field.name for field in self.opts.fields if isinstance(field, SealedField)}
        return not sealed & set(lookup.split("__")) and super().lookup_allowed(lookup, value, request)

    def get_search_results(self, request: HttpRequest, queryset: Any, search_term: str) -> Any:
        if "\0" in search_term:
            return queryset.none(), False
        found, duplicates = super().get_search_results(request, queryset, search_term)
        if search_term.strip() and (also := self.also_matching(search_term.strip())):
            found |= queryset.filter(also)
        return found, duplicates

    def also_matching(self, term: str) -> Q:
        """What a search finds apart from `search_fields`: the work of owners who have this in their name."""
        if not self.has_owner:
            return Q()
        users = get_user_model()
        named = users._base_manager.filter(**{f"{users.USERNAME_FIELD}__icontains": term})
        ids = list(named.order_by(users.USERNAME_FIELD).values_list("pk", flat=True)[:MAX_MATCHED])
        return Q(owner_id__in=ids) if ids else Q()

    def response_action(self, request: HttpRequest, queryset: Any, **options: Any) -> Any:
        form = self.action_form(request.POST)
        form.is_valid()
        if form.cleaned_data.get("select_across") and count_up_to(queryset, MAX_BULK) > MAX_BULK:
            messages.error(request, f"An action takes at most {MAX_BULK:,} at once. Narrow the list first.")
            return None
        try:
            return super().response_action(request, queryset, **options)
        except OBJECTIONS as error:
            messages.error(request, objection(error))
            return None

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

    # Buttons.

    def url(self, page: str, *args: Any) -> str:
        name = f"admin:{self.opts.app_label}_{self.opts.model_name}_{page}"
        return reverse(name, args=args, current_app=self.admin_site.name)

    def route(self, pattern: str, view: Callable[..., Any], page: str) -> Any:
        name = f"{self.opts.app_label}_{self.opts.model_name}_{page}"
        return path(pattern, self.admin_site.admin_view(view), name=name)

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
        fieldset = helpers.Fieldset(form, fields=list(form.fields), description=form.__doc__)
        context = {"title": button.label, "subtitle": str(obj), "form": form, "fieldset": fieldset}
        return self.page(request, "button_form.html", obj, **context, media=self.media + form.media)

    def go_back(self, request: HttpRequest, obj: Any) -> HttpResponseRedirect:
        asked = request.POST.get("next", "")
        if asked.startswith("/") and url_has_allowed_host_and_scheme(asked, allowed_hosts=None):
            return HttpResponseRedirect(asked)
        still_there = obj.pk and self.get_queryset(request).filter(pk=obj.pk).exists()
        return HttpResponseRedirect(self.url("change", obj.pk) if still_there else self.url("changelist"))

    def page(self, request: HttpRequest, template: str, obj: Any = None, /, **context: Any) -> TemplateResponse:
        """A page of this model's, from a template that extends the change form for its breadcrumbs."""
        around = {"opts": self.opts, "original": obj, "has_view_permission": True, "media": self.media}
        around["has_socket"] = isinstance(request, ASGIRequest)
        return self.fragment(request, template, self.admin_site.each_context(request) | around | context)

    def fragment(self, request: HttpRequest, template: str, context: dict[str, Any]) -> TemplateResponse:
        request.current_app = self.admin_site.name
        return TemplateResponse(request, f"scheduler/admin/{template}", context)
