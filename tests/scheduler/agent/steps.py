"""The engine one step at a time, so that a test can stop between any two."""

import json
from datetime import timedelta

from django.utils import timezone

from scheduler import testing
from scheduler.engine import claiming, recording, settling
from scheduler.engine.queries import QueueFilter
from scheduler.models import Event


def later(seconds=5):
    return timezone.now() + timedelta(seconds=seconds)


def claim(task_type):
    (job,), _ = claiming.claim(testing.Inline(), [task_type], QueueFilter(), 1, later(100))
    return job


def finish(job):
    outcome = testing.execute(job)
    recording.record(testing.Inline.worker, [(job, outcome)], timezone.now())
    settle()
    return outcome


def step(task_type):
    return finish(claim(task_type))


def settle(after=0):
    while settling.settle_waiting(later(after)):
        pass


def status(run):
    run.refresh_from_db()
    return run.status


def results(run):
    return Event.objects.filter(type="schedule.result", run_id=run.pk).count()


def told(notices):
    return [(notice.kind, notice.body) for notice in notices]


def said(conversation):
    return list(conversation.messages.exclude(role="tool").values_list("role", "text"))


def last_read(model):
    """What the model was given last."""
    return model.bodies[-1]["messages"][-1]["content"]


def tool_answer(model):
    text = last_read(model)
    return json.loads(text.splitlines()[1] if text.startswith("<untrusted") else text)


def offered(model):
    return {tool["function"]["name"] for tool in model.bodies[-1]["tools"]}
