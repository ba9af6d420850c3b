from django.dispatch import Signal

# Sent with `event`, an `Event`, after its transaction commits, in the process that wrote it.
event_recorded = Signal()

# Sent with `before`, a datetime, when a scheduler prunes history, so that apps can prune theirs.
pruning = Signal()
