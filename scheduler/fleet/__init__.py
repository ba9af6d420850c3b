"""Celery and `django.tasks`: their tasks as task types, and queues that Celery's workers execute."""
