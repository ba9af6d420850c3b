BELFRY = {"scheduler", "reminders", "watchers"}


class WithReplica:
    """Belfry has a database of its own, and reads go to a replica."""

    def db_for_read(self, model, **hints):
        return "replica" if model._meta.app_label in BELFRY else None

    def db_for_write(self, model, **hints):
        return "belfry" if model._meta.app_label in BELFRY else None
