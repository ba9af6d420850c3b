from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from reminders import channels


@login_required
def home(request: HttpRequest) -> HttpResponse:
    return render(request, "reminders.html", {"channels": channels.connectable().values()})


@login_required
def chat(request: HttpRequest) -> HttpResponse:
    return render(request, "chat.html")
