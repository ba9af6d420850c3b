from reminders.service import notify
from scheduler.testing import run_due


def test_a_sender_can_keep_the_model_out_of_routing(user, model):
    notification = notify(owner=user, title="Suppress this", use_model=False)
    run_due()
    assert (notification.status, model.requests) == ("dispatched", [])
