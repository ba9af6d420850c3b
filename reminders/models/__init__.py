from reminders.models.binding import ChannelBinding
from reminders.models.notification import Delivery, Notification
from reminders.models.reminder import Reminder

__all__ = ["ChannelBinding", "Delivery", "Notification", "Reminder"]
