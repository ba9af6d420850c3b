"""Ways in which an action on an old run, or on someone else's schedule, could get round a rule."""

from datetime import timedelta

import pytest
from django.core.exceptions import PermissionDenied
from django.utils import timezone

from scheduler import service
from scheduler.models import Event, Run
from scheduler.testing import run_due


def afresh(user):
    return type(user).objects.get(pk=user.pk)


@pytest.fixture
def adder(make_user):
    return make_user("adder", "auth.add_group")


def test_a_retry_needs_the_right_to_the_task_that_the_run_has(adder, make_schedule):
    schedule = make_schedule("sample.add", task_input={"a": 1}, actor=adder)
    run = service.cancel_run(service.run_now(schedule, adder), adder)
    adder.user_permissions.clear()
    service.update_schedule(schedule, afresh(adder), task_type="sample.noop", task_input={})
    with pytest.raises(PermissionDenied, match=r"may no longer schedule sample\.add"):
        service.retry_run(run, afresh(adder))
    assert service.retry_runs([run], afresh(adder)) == []


def test_approving_a_held_run_checks_rights_again(adder, make_schedule):
    terms = {"requires_confirmation": True, "confirmation_policy": "each_run"}
    run = service.run_now(make_schedule("sample.add", task_input={"a": 1}, actor=adder, **terms))
    adder.user_permissions.clear()
    with pytest.raises(PermissionDenied, match="may no longer schedule"):
        service.approve_run(run, afresh(adder))


def test_retrying_many_passes_over_the_runs_of_a_deactivated_user(user, other_user, make_schedule):
    runs = [service.run_now(make_schedule(actor=owner)) for owner in (user, other_user)]
    runs += service.enqueue([{"task_type": "sample.noop", "owner_id": other_user.pk}])
    service.cancel_run(runs[0])
    other_user.is_active = False
    other_user.save()
    assert service.retry_runs(Run.objects.all()) == runs[:1]


def test_retried_runs_that_had_never_started_count_toward_the_cap(user, make_schedule, settings):
    settings.SCHEDULER = {"MAX_MANUAL_RUNS": 1}
    for _ in range(2):
        make_schedule(expression="0 0 1 1 *", actor=user)
    run_due(at=timezone.now().replace(month=6, day=1) + timedelta(days=365))
    first, second = Run.objects.filter(status="missed")
    service.retry_run(first, user)
    with pytest.raises(PermissionDenied, match="at most 1 unfinished"):
        service.retry_run(second, user)


def test_making_a_schedule_private_hides_its_childrens_events_too(user, administrator, make_schedule):
    children = [["sample.echo", {"value": "personal"}]]
    service.run_now(schedule := make_schedule("sample.parent", task_input={"children": children}, actor=user))
    run_due()
    service.update_schedule(schedule, user, visibility="private")
    assert Event.objects.filter(type="run.succeeded").exists()
    assert not Event.objects.visible_to(administrator).exists()


def test_a_key_that_an_administrator_changes_stays_in_its_owners_namespace(user, administrator, make_schedule):
    schedule = service.update_schedule(make_schedule(key="old", actor=user), administrator, key="new")
    fields = {"key": "new", "name": "Sample", "task_type": "sample.noop"}
    assert service.upsert_schedule(actor=user, **fields) == schedule
    assert service.upsert_schedule(actor=administrator, **fields) != schedule
