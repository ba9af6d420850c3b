from datetime import timedelta

from django.utils import timezone

from reminders.models import Delivery


def soon(**delta):
    return timezone.now() + timedelta(**delta)


def statuses():
    return dict(Delivery.objects.values_list("channel", "status"))
