"""Schemathesis against the project's own schema. FUZZ_EXAMPLES and FUZZ_SEED make it search further."""

import base64
import os
import socket

import pytest
import schemathesis
from django.core.signals import request_finished, request_started
from django.core.wsgi import get_wsgi_application
from django.db import close_old_connections, transaction
from hypothesis import HealthCheck, Phase, given, seed, settings
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance, status_code_conformance

from reminders import service as reminders
from reminders.models import Notification
from scheduler import service
from scheduler.agent.conversations import create_conversation
from scheduler.api.views.schema import openapi
from scheduler.models import Event
from scheduler.testing import run_due
from watchers import service as watchers

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 3))
SEED = int(os.environ.get("FUZZ_SEED", 1))
CHECKS = [not_a_server_error, status_code_conformance, response_schema_conformance]
SIGNED_IN = {"Authorization": "Basic " + base64.b64encode(b"root:password").decode()}


@pytest.fixture
def application(db, monkeypatch, settings):
    """Called in this process, inside the test's transaction. Made-up addresses resolve to nothing."""

    def unreachable(*args, **kwargs):
        raise socket.gaierror("There is no network in this test.")

    monkeypatch.setattr(socket, "getaddrinfo", unreachable)
    monkeypatch.setattr(socket.socket, "connect", unreachable)
    for signal in (request_started, request_finished):
        signal.disconnect(close_old_connections)
    yield get_wsgi_application()
    for signal in (request_started, request_finished):
        signal.connect(close_old_connections)


@pytest.fixture
def real_ids(application, make_user, make_schedule):
    """An object for each kind of path, since a made-up id gets no further than a 404."""
    root = make_user("root", is_superuser=True)
    schedule = make_schedule("sample.fail", expression="0 9 1 1 *", max_attempts=1, actor=root)
    run = service.run_now(schedule)
    run_due()
    notification = Notification.objects.get()
    feed = {"provider": "feed", "config": {"url": "https://feed.invalid/"}}
    return {
        "schedules": schedule.pk,
        "runs": run.pk,
        "events": Event.objects.earliest("id").pk,
        "holds": service.hold(queue="mail").pk,
        "credentials": service.create_credential(name="Key", secret="hush-hush", actor=root).pk,
        "task-types": "sample.add",
        "conversations": create_conversation(actor=root).pk,
        "reminders": reminders.create_reminder(message="Stretch", expression="0 9 * * *", actor=root).pk,
        "notifications": notification.pk,
        "deliveries": notification.deliveries.get().pk,
        "channels": reminders.connect_channel(root, "webhook", url="https://hook.invalid/").pk,
        "watchers": watchers.create_watcher(name="News", actor=root, **feed).pk,
    }


@pytest.mark.once
@pytest.mark.timeout(60 * EXAMPLES)
def test_no_request_causes_a_server_error_or_an_answer_that_the_schema_forbids(application, real_ids):
    schema = schemathesis.openapi.from_dict(openapi("project.urls"))
    schema.app = application
    schema.config.generation.update(with_security_parameters=False)
    failures, succeeded = {}, set()

    def send(case):
        with transaction.atomic():
            try:
                response = case.call(headers=SIGNED_IN)
                case.validate_response(response, checks=CHECKS)
                if response.status_code < 300:
                    succeeded.add(case.operation.label)
            except (Exception, BaseExceptionGroup) as error:
                failures[case.operation.label] = f"{error!r}: {error} for {case.query!r:.300} {case.body!r:.600}"
            transaction.set_rollback(True)

    operations = [result.ok() for result in schema.get_all_operations()]
    for operation in operations:
        real_id = real_ids.get(operation.path.split("/")[2], 1)
        path = {parameter.name: real_id for parameter in operation.path_parameters}
        takes_input = operation.body or operation.query
        for mode in schemathesis.GenerationMode if takes_input else [schemathesis.GenerationMode.POSITIVE]:

            @seed(SEED)
            @settings(
                max_examples=EXAMPLES if takes_input else 1,
                phases=[Phase.generate],
                suppress_health_check=list(HealthCheck),
                deadline=None,
                database=None,
            )
            @given(operation.as_strategy(mode, path_parameters=path))
            def fuzz(case):
                send(case)
                if isinstance(case.body, dict) and "task_type" in case.body:
                    case.body |= {"name": "Fuzzed", "task_type": "sample.echo"}  # to get past the first checks
                    send(case)

            fuzz()
    assert not failures, "\n\n".join(f"{label}: {failure}" for label, failure in failures.items())
    assert len(succeeded) > len(operations) / 2
