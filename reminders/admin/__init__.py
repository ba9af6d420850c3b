from reminders.admin import channels, notifications, reminders  # noqa: F401
