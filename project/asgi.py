import os

from django.core.asgi import get_asgi_application

from scheduler.asgi import with_events

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "project.settings")

application = with_events(get_asgi_application())
