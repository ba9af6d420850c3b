from django.urls import path

from scheduler.api import Router
from watchers.api import views

app_name = "watchers"

router = Router()
router.register("watchers", views.WatcherViewSet, "watcher")
router.register("watcher-events", views.WatcherEventViewSet, "event")

urlpatterns = [*router.urls, path("watcher-providers/", views.ProvidersView.as_view(), name="providers")]
