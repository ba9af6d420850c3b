from django.apps import AppConfig
from django.db.models.signals import post_save


class WatchersConfig(AppConfig):
    name = "watchers"
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        from scheduler.models import Credential
        from scheduler.signals import pruning
        from watchers import upkeep

        pruning.connect(upkeep.prune_events)
        post_save.connect(upkeep.retry_with_new_credential, Credential)
