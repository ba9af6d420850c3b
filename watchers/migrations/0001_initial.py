import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import scheduler.models.base


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("reminders", "0001_initial"),
        ("scheduler", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Watcher",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("name", models.CharField(max_length=200)),
                ("provider", models.CharField(max_length=50)),
                ("config", models.JSONField(blank=True, default=dict)),
                (
                    "poll_interval_seconds",
                    models.PositiveIntegerField(default=60, help_text="The pause between polls."),
                ),
                ("rules", models.JSONField(blank=True, default=list, help_text="Tried in order, before the model.")),
                (
                    "action_prompt",
                    models.TextField(blank=True, help_text="Tells the model which events matter to you."),
                ),
                (
                    "status",
                    models.CharField(
                        choices=[("active", "Active"), ("paused", "Paused"), ("disabled", "Disabled")],
                        default="active",
                        editable=False,
                        max_length=10,
                    ),
                ),
                (
                    "probing",
                    models.BooleanField(
                        default=False, editable=False, help_text="Disabled, but tried again every hour."
                    ),
                ),
                ("consecutive_errors", models.PositiveIntegerField(default=0, editable=False)),
                ("last_error", models.TextField(blank=True, editable=False)),
                ("last_poll_at", models.DateTimeField(editable=False, null=True)),
                ("last_success_at", models.DateTimeField(editable=False, null=True)),
                (
                    "rate_limited",
                    models.BooleanField(default=False, editable=False, help_text="Its last poll was told to wait."),
                ),
                ("watermark", models.JSONField(editable=False, null=True)),
                ("generation", models.PositiveIntegerField(default=1, editable=False)),
                ("backlog", models.BooleanField(default=False, editable=False)),
                ("wait_seconds", models.FloatField(default=0, editable=False)),
                ("version", models.PositiveIntegerField(default=1, editable=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                ("updated_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                (
                    "chat",
                    models.ForeignKey(
                        blank=True,
                        db_constraint=False,
                        db_index=False,
                        editable=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="scheduler.conversation",
                    ),
                ),
                (
                    "conversation",
                    models.ForeignKey(
                        blank=True,
                        db_constraint=False,
                        db_index=False,
                        editable=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="scheduler.conversation",
                    ),
                ),
                (
                    "credential",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="watchers",
                        to="scheduler.credential",
                    ),
                ),
                (
                    "owner",
                    scheduler.models.base.OwnerField(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "schedule",
                    models.ForeignKey(
                        blank=True,
                        db_constraint=False,
                        db_index=False,
                        editable=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="watchers",
                        to="scheduler.schedule",
                    ),
                ),
            ],
            options={
                "abstract": False,
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="WatcherEvent",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("external_id", models.TextField()),
                ("key", models.CharField(editable=False, max_length=64)),
                ("kind", models.CharField(blank=True, max_length=100)),
                ("title", models.CharField(max_length=300)),
                ("text", models.TextField(blank=True)),
                ("sender", models.CharField(blank=True, max_length=300, verbose_name="from")),
                ("url", models.TextField(blank=True)),
                ("details", models.JSONField(blank=True, default=dict)),
                (
                    "occurred_at",
                    models.DateTimeField(blank=True, help_text="By the source's clock, if it says.", null=True),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, verbose_name="found at")),
                (
                    "disposition",
                    models.CharField(
                        choices=[
                            ("pending", "Pending"),
                            ("silent", "Silent"),
                            ("notify", "Notify"),
                            ("escalate", "Escalate"),
                        ],
                        default="pending",
                        max_length=10,
                    ),
                ),
                (
                    "decided_by",
                    models.CharField(
                        blank=True,
                        choices=[("rule", "Rule"), ("model", "Model"), ("default", "Default")],
                        max_length=10,
                    ),
                ),
                ("reason", models.TextField(blank=True)),
                (
                    "handled_at",
                    models.DateTimeField(blank=True, help_text="When its disposition was carried out.", null=True),
                ),
                (
                    "notification",
                    models.ForeignKey(
                        blank=True,
                        db_constraint=False,
                        db_index=False,
                        editable=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="reminders.notification",
                    ),
                ),
                (
                    "owner",
                    scheduler.models.base.OwnerField(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "watcher",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="events",
                        to="watchers.watcher",
                    ),
                ),
            ],
            options={
                "verbose_name": "event",
                "abstract": False,
                "base_manager_name": "objects",
            },
        ),
        migrations.AddIndex(
            model_name="watcher",
            index=scheduler.models.base.SparseIndex(
                fields=["schedule"], name="watcher_schedule", only=models.Q(("schedule__isnull", False))
            ),
        ),
        migrations.AddIndex(
            model_name="watcherevent",
            index=models.Index(fields=["watcher", "handled_at"], name="watcher_event_handled"),
        ),
        migrations.AddIndex(
            model_name="watcherevent",
            index=models.Index(fields=["owner", "id"], name="watcher_event_owner"),
        ),
        migrations.AddIndex(
            model_name="watcherevent",
            index=models.Index(fields=["created_at"], name="watcher_event_age"),
        ),
        migrations.AddConstraint(
            model_name="watcherevent",
            constraint=models.UniqueConstraint(fields=("watcher", "key"), name="watcher_event_once"),
        ),
    ]
