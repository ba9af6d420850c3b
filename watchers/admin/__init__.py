from watchers.admin import events, watchers  # noqa: F401
