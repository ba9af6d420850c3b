from datetime import timedelta
from django.utils import timezone
from scheduler import service, event_stream
from scheduler.models import *
from scheduler.testing import run_due

def test_all(make_schedule, user, notices):
    s = make_schedule("sample.echo", expression="0 9 * * *", task_input={"value": {"a":"é\0"[:1]}, "say":"hi"}, actor=user)
    (r,) = run_due(s.next_run_at)
    assert r.status == "succeeded" and r.result == {"a":"é"}
    assert r.attempts.get().output == "hi"
    assert notices
    service.update_schedule(s, interval_seconds=90, actor=user); assert s.type=="interval"
    service.pause_schedule(s); service.resume_schedule(s); service.run_now(s); run_due()
    service.delete_schedule(s)
    f = make_schedule("sample.fail", run_at=timezone.now(), retry_delay_seconds=0)
    (r,) = run_due(); assert (r.status, r.attempt) == ("failed", 3)
    service.retry_run(r); run_due()
    p = make_schedule("sample.parent", task_input={"children": [["sample.noop", {}],["sample.async_work", {}]]})
    r = service.run_now(p); assert len(run_due()) == 3; r.refresh_from_db(); assert r.status=="succeeded"
    many = service.upsert_schedules([dict(key=f"k{i}", name="x", task_type="sample.noop", type="fixed_delay", interval_seconds=60+i) for i in range(3)])
    many = service.upsert_schedules([dict(key=f"k{i}", name=f"y{i}") for i in range(3)])
    assert len(run_due(timezone.now()+timedelta(seconds=100)))==3
    assert all(s.next_run_at for s in Schedule.objects.filter(type="fixed_delay"))
    c = make_schedule(expression="0 * * * *", owner=user)
    run_due(timezone.now()+timedelta(days=3)); assert c.runs.filter(status="missed").get().covers>60
    assert len(service.backfill(c, timezone.now()-timedelta(hours=3), timezone.now()))==3
    service.hold(queue="default"); assert not run_due(); service.release(queue="default"); assert len(run_due())==3
    assert len(event_stream.read(0).events) == Event.objects.count()
    cr = service.create_credential(name="a", secret="abcdefgh", actor=user); service.rotate_secrets(); assert cr.reveal()
    user.delete(); assert not Credential.objects.exists()
