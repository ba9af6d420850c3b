from reminders.api import views
from scheduler.api import Router

app_name = "reminders"

router = Router()
router.register("reminders", views.ReminderViewSet, "reminder")
router.register("notifications", views.NotificationViewSet, "notification")
router.register("deliveries", views.DeliveryViewSet, "delivery")
router.register("channels", views.ChannelViewSet, "channel")

urlpatterns = router.urls
