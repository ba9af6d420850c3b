"""The reference site's own tasks, which the sample schedules run."""

import shutil
from datetime import timedelta

from django.conf import settings
from django.db.models import Count
from django.utils import timezone

from scheduler import PermanentError, task
from scheduler.models import Run


@task("site.check_disk")
def check_disk(minimum_free_mb: int = 100) -> dict[str, int]:
    """Fail when the site's disk is nearly full."""
    free_mb = shutil.disk_usage(settings.BASE_DIR).free // 2**20
    if free_mb < minimum_free_mb:
        raise PermanentError(f"Only {free_mb:,} MB are free.")
    return {"free_mb": free_mb}


@task("site.summarise_runs")
def summarise_runs(days: int = 7) -> str:
    """Count the last days' runs by how they ended."""
    ended = Run.objects.filter(finished_at__gte=timezone.now() - timedelta(days=days))
    counts = ended.values_list("status").annotate(Count("pk")).order_by("status")
    return ", ".join(f"{count:,} {status}" for status, count in counts) or "Nothing ran."
