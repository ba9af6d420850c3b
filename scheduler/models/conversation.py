from django.db import models
from django.utils import timezone

from scheduler.models.base import Model, OwnerField, PrivateQuerySet


class Conversation(Model):
    owner = OwnerField()
    title = models.CharField(max_length=200, blank=True)
    created_at = models.DateTimeField(default=timezone.now, editable=False)

    objects = PrivateQuerySet.as_manager()

    def __str__(self) -> str:
        return self.title or f"Conversation {self.pk}"
