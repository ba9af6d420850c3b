from scheduler.api import Router

app_name = "scheduler"

router = Router()

urlpatterns = router.urls
