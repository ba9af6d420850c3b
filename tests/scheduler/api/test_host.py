"""A host with only `scheduler` installed, and DRF settings of its own."""

import subprocess
import sys

import pytest

from tests.support.processes import ROOT

HOST = """
import django
from django.conf import settings

settings.configure(
    SECRET_KEY="x" * 50,
    ALLOWED_HOSTS=["testserver"],
    ROOT_URLCONF=__name__,
    INSTALLED_APPS=["django.contrib.auth", "django.contrib.contenttypes", "scheduler"],
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:", "ATOMIC_REQUESTS": True}},
    PASSWORD_HASHERS=["django.contrib.auth.hashers.MD5PasswordHasher"],
    SPECTACULAR_SETTINGS={"CAMELIZE_NAMES": True},
    REST_FRAMEWORK={
        "DEFAULT_AUTHENTICATION_CLASSES": ["rest_framework.authentication.BasicAuthentication"],
        "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.AllowAny"],
        "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.AdminRenderer"],
        "DEFAULT_PARSER_CLASSES": ["rest_framework.parsers.FileUploadParser"],
        "DEFAULT_PAGINATION_CLASS": "rest_framework.pagination.PageNumberPagination",
        "DEFAULT_FILTER_BACKENDS": ["rest_framework.filters.OrderingFilter"],
        "DEFAULT_VERSIONING_CLASS": "rest_framework.versioning.NamespaceVersioning",
        "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
        "EXCEPTION_HANDLER": "os.abort",
        "UNAUTHENTICATED_USER": None,
        "DATETIME_FORMAT": "%Y",
        "PAGE_SIZE": 1,
    },
)
django.setup()

import base64, sys
from django.contrib.auth.models import User
from django.core.management import call_command
from django.test import Client
from django.urls import include, path
from scheduler import task
from scheduler.asgi import with_events

urlpatterns = [path("tools/<version>/", include("scheduler.urls"))]
task("hello", public=True)(lambda: None)
with_events(None)
call_command("check", fail_level="WARNING")
call_command("migrate", verbosity=0)
User.objects.create_user("user", password="password")
client = Client(headers={"Authorization": "Basic " + base64.b64encode(b"user:password").decode()})

assert Client().get("/tools/v1/schedules/").status_code == 401
for name, status in [("One", 201), ("Two", 201), ("", 400)]:
    response = client.post("/tools/v1/schedules/", {"name": name, "task_type": "hello"}, "application/json")
    assert response.status_code == status, response.content
listed = client.get("/tools/v1/schedules/?ordering=id", headers={"Accept": "text/html,*/*"}).json()["results"]
assert [(row["name"], row["created_at"][-1]) for row in listed] == [("Two", "Z"), ("One", "Z")]
assert "next_run_at" in client.get("/tools/v1/schema/").json()["components"]["schemas"]["Schedule"]["properties"]
assert b"SwaggerUIBundle" in client.get("/tools/v1/docs/swagger-ui-bundle.js").content
assert not {"reminders", "watchers"} & sys.modules.keys()
"""


@pytest.mark.once
def test_the_api_works_alone_whatever_the_hosts_defaults():
    host = subprocess.run([sys.executable, "-c", HOST], cwd=ROOT, capture_output=True, text=True)
    assert host.returncode == 0, host.stderr
