import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import scheduler.models.base
import scheduler.models.encrypted


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("scheduler", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Reminder",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                (
                    "label",
                    models.CharField(blank=True, help_text="The message's first line, if left empty.", max_length=200),
                ),
                ("message", models.TextField(blank=True)),
                ("fire_at", models.DateTimeField(blank=True, help_text="For a reminder that fires once.", null=True)),
                (
                    "expression",
                    models.TextField(blank=True, help_text="For one that repeats: cron, or DTSTART and RRULE."),
                ),
                ("timezone", models.CharField(blank=True, max_length=64)),
                ("end_at", models.DateTimeField(blank=True, null=True)),
                ("max_runs", models.PositiveIntegerField(blank=True, null=True)),
                (
                    "routing_intent",
                    models.CharField(
                        choices=[
                            ("single_channel", "One channel"),
                            ("multi_channel", "At least two channels"),
                            ("all_channels", "Every connected channel"),
                        ],
                        default="single_channel",
                        max_length=20,
                    ),
                ),
                ("routing_hints", models.JSONField(blank=True, default=dict)),
                ("source_channel", models.CharField(blank=True, help_text="Where it was asked for.", max_length=50)),
                (
                    "channels",
                    models.JSONField(blank=True, default=list, help_text="Send to these, whatever the routing intent."),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                ("cancelled_at", models.DateTimeField(editable=False, null=True)),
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
                        related_name="+",
                        to="scheduler.schedule",
                    ),
                ),
                (
                    "snooze_schedule",
                    models.ForeignKey(
                        blank=True,
                        db_constraint=False,
                        db_index=False,
                        editable=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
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
            name="Notification",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("kind", models.CharField(max_length=50)),
                ("title", models.CharField(max_length=200)),
                ("body", models.TextField(blank=True)),
                (
                    "note",
                    models.CharField(
                        blank=True, help_text="Added to every copy, such as that it is late.", max_length=200
                    ),
                ),
                ("dedupe_digest", models.CharField(editable=False, max_length=64)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("scheduled_at", models.DateTimeField(blank=True, null=True)),
                ("late", models.BooleanField(default=False)),
                (
                    "routing_intent",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("single_channel", "One channel"),
                            ("multi_channel", "At least two channels"),
                            ("all_channels", "Every connected channel"),
                        ],
                        max_length=20,
                    ),
                ),
                ("routing_hints", models.JSONField(blank=True, default=dict)),
                ("source_channel", models.CharField(blank=True, max_length=50)),
                ("pinned_channels", models.JSONField(blank=True, default=list)),
                (
                    "status",
                    models.CharField(
                        choices=[("deciding", "Deciding"), ("dispatched", "Dispatched"), ("suppressed", "Suppressed")],
                        default="deciding",
                        max_length=12,
                    ),
                ),
                ("decision", models.JSONField(blank=True, null=True)),
                (
                    "enforced_decision",
                    models.JSONField(blank=True, help_text="Set when enforcement changed the decision.", null=True),
                ),
                (
                    "in_inbox",
                    models.BooleanField(
                        default=False, help_text="It was sent there, or reached its owner nowhere else."
                    ),
                ),
                ("read_at", models.DateTimeField(blank=True, null=True)),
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
                    "run",
                    models.ForeignKey(
                        blank=True,
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="scheduler.run",
                    ),
                ),
                (
                    "schedule",
                    models.ForeignKey(
                        blank=True,
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="scheduler.schedule",
                    ),
                ),
                (
                    "reminder",
                    models.ForeignKey(
                        blank=True,
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="notifications",
                        to="reminders.reminder",
                    ),
                ),
            ],
            options={
                "abstract": False,
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="ChannelBinding",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("kind", models.CharField(max_length=50)),
                (
                    "status",
                    models.CharField(
                        choices=[("pending", "Pending"), ("connected", "Connected"), ("disconnected", "Disconnected")],
                        default="pending",
                        max_length=12,
                    ),
                ),
                ("is_default", models.BooleanField(default=False, verbose_name="default")),
                ("description", models.CharField(blank=True, max_length=320)),
                ("error", models.TextField(blank=True)),
                ("sealed_address", scheduler.models.encrypted.SealedField(blank=True, editable=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                ("sealed_claim", scheduler.models.encrypted.SealedField(blank=True, editable=False)),
                ("claim_expires_at", models.DateTimeField(editable=False, null=True)),
                ("link_digest", models.CharField(editable=False, max_length=64, null=True)),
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
            ],
            options={
                "verbose_name": "channel",
                "abstract": False,
                "base_manager_name": "objects",
                "indexes": [
                    scheduler.models.base.SparseIndex(
                        fields=["link_digest"], name="binding_link", only=models.Q(("link_digest__isnull", False))
                    )
                ],
                "constraints": [models.UniqueConstraint(fields=("owner", "kind"), name="binding_once")],
            },
        ),
        migrations.CreateModel(
            name="Delivery",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("channel", models.CharField(max_length=50)),
                ("text", models.TextField()),
                (
                    "status",
                    models.CharField(
                        choices=[("pending", "Pending"), ("delivered", "Delivered"), ("failed", "Failed")],
                        default="pending",
                        max_length=10,
                    ),
                ),
                ("attempts", models.PositiveIntegerField(default=0)),
                (
                    "receipts",
                    models.JSONField(
                        blank=True, default=list, help_text="One for each piece that the channel accepted."
                    ),
                ),
                ("error", models.TextField(blank=True)),
                ("delivered_at", models.DateTimeField(blank=True, null=True)),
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
                    "notification",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="deliveries",
                        to="reminders.notification",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "deliveries",
                "ordering": ["id"],
                "abstract": False,
                "base_manager_name": "objects",
                "constraints": [models.UniqueConstraint(fields=("notification", "channel"), name="delivery_once")],
            },
        ),
        migrations.AddIndex(
            model_name="reminder",
            index=scheduler.models.base.SparseIndex(
                fields=["schedule"], name="reminder_schedule", only=models.Q(("schedule__isnull", False))
            ),
        ),
        migrations.AddIndex(
            model_name="reminder",
            index=scheduler.models.base.SparseIndex(
                fields=["snooze_schedule"], name="reminder_snooze", only=models.Q(("snooze_schedule__isnull", False))
            ),
        ),
        migrations.AddIndex(
            model_name="notification",
            index=models.Index(fields=["owner", "id"], name="notification_owner"),
        ),
        migrations.AddIndex(
            model_name="notification",
            index=models.Index(fields=["created_at"], name="notification_created"),
        ),
        migrations.AddIndex(
            model_name="notification",
            index=scheduler.models.base.SparseIndex(
                fields=["owner", "read_at"],
                name="notification_unread",
                only=models.Q(("in_inbox", True), ("read_at__isnull", True)),
            ),
        ),
        migrations.AddIndex(
            model_name="notification",
            index=scheduler.models.base.SparseIndex(
                fields=["reminder"], name="notification_reminder", only=models.Q(("reminder__isnull", False))
            ),
        ),
        migrations.AddConstraint(
            model_name="notification",
            constraint=models.UniqueConstraint(fields=("dedupe_digest",), name="notification_once"),
        ),
    ]
