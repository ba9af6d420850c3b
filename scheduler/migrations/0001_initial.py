import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import scheduler.models.base
import scheduler.models.encrypted


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="EventBatch",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("size", models.PositiveSmallIntegerField()),
                ("position", models.BigIntegerField(null=True, unique=True)),
                ("created_at", models.DateTimeField()),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="Mutex",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("name", models.CharField(max_length=64, unique=True)),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="Worker",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("name", models.CharField(max_length=100, unique=True)),
                ("host", models.CharField(max_length=255)),
                ("pid", models.PositiveIntegerField()),
                (
                    "in_celery",
                    models.BooleanField(default=False, help_text="It executes routed queues, and fires nothing."),
                ),
                ("queues", models.JSONField(default=list, help_text="Empty for all.")),
                ("concurrency", models.PositiveIntegerField()),
                ("task_types", models.JSONField(default=list)),
                ("declarations", models.JSONField(default=dict)),
                ("started_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("lease_expires_at", models.DateTimeField()),
                ("ticked_at", models.DateTimeField(help_text="When its loop was last seen to turn.")),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="Credential",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("name", models.CharField(max_length=200)),
                (
                    "kind",
                    models.CharField(
                        blank=True, help_text="The service that it is for, such as github.", max_length=50
                    ),
                ),
                ("sealed", scheduler.models.encrypted.SealedField(editable=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                ("updated_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                (
                    "owner",
                    scheduler.models.base.OwnerField(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "abstract": False,
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="Hold",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("queue", models.CharField(blank=True, max_length=100)),
                ("task_type", models.CharField(blank=True, max_length=200)),
                ("reason", models.TextField(blank=True)),
                ("created_by", models.CharField(blank=True, max_length=255)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "base_manager_name": "objects",
                "constraints": [models.UniqueConstraint(fields=("queue", "task_type"), name="hold_once")],
            },
        ),
        migrations.CreateModel(
            name="Run",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("scheduled_at", models.DateTimeField()),
                (
                    "trigger",
                    models.CharField(
                        choices=[
                            ("schedule", "Schedule"),
                            ("catch_up", "Catch Up"),
                            ("manual", "Manual"),
                            ("backfill", "Backfill"),
                            ("startup", "Startup"),
                            ("spawn", "Spawn"),
                            ("enqueue", "Enqueue"),
                        ],
                        max_length=10,
                    ),
                ),
                (
                    "number",
                    models.PositiveBigIntegerField(
                        help_text="Counts its schedule's runs, skipped ones apart.", null=True
                    ),
                ),
                (
                    "visibility",
                    models.CharField(
                        choices=[
                            ("private", "Private"),
                            ("user", "User"),
                            ("workspace", "Workspace"),
                            ("system", "System"),
                        ],
                        max_length=10,
                    ),
                ),
                ("task_type", models.CharField(max_length=200)),
                ("task_input", models.JSONField(default=dict)),
                ("queue", models.CharField(max_length=100)),
                ("priority", models.SmallIntegerField(default=0)),
                ("max_attempts", models.PositiveSmallIntegerField()),
                ("retry_delay_seconds", models.FloatField()),
                ("timeout_seconds", models.FloatField()),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("held", "Held"),
                            ("queued", "Queued"),
                            ("running", "Running"),
                            ("waiting", "Waiting"),
                            ("succeeded", "Succeeded"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                            ("skipped", "Skipped"),
                            ("missed", "Missed"),
                        ],
                        default="queued",
                        max_length=10,
                    ),
                ),
                (
                    "reason",
                    models.TextField(blank=True, db_default="", default="", help_text="Why it is in this state."),
                ),
                ("ready_at", models.DateTimeField(help_text="When it may next start, or when it was held.")),
                ("started_at", models.DateTimeField(null=True)),
                ("finished_at", models.DateTimeField(null=True)),
                ("worker", models.CharField(blank=True, db_default="", default="", max_length=100)),
                ("attempt", models.PositiveIntegerField(db_default=0, default=0)),
                ("attempts_before", models.PositiveIntegerField(db_default=0, default=0)),
                (
                    "ending",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("succeeded", "Succeeded"),
                            ("failed", "Failed"),
                            ("permanent", "Failed permanently"),
                            ("timed_out", "Timed Out"),
                            ("cancelled", "Cancelled"),
                            ("lost", "Lost with its scheduler"),
                            ("interrupted", "Interrupted"),
                            ("unstarted", "Handed back unstarted"),
                            ("deferred", "Deferred"),
                            ("unfit", "Meant for another release"),
                        ],
                        db_default="",
                        default="",
                        max_length=12,
                    ),
                ),
                (
                    "stop",
                    models.CharField(
                        blank=True, choices=[("ask", "Ask"), ("kill", "Kill")], db_default="", default="", max_length=4
                    ),
                ),
                ("result", models.JSONField(blank=True, null=True)),
                ("error", models.TextField(blank=True, db_default="", default="")),
                (
                    "missed",
                    models.BooleanField(
                        db_default=False, default=False, help_text="Firing reached it after its grace period."
                    ),
                ),
                (
                    "covers",
                    models.PositiveIntegerField(
                        db_default=1, default=1, help_text="Occurrences; empty if too many to count.", null=True
                    ),
                ),
                (
                    "covers_until",
                    models.DateTimeField(help_text="The last of them, when there are several.", null=True),
                ),
                ("unreported", models.BooleanField(db_default=False, default=False)),
                ("in_order", models.BooleanField(db_default=False, default=False)),
                ("rearms", models.BooleanField(db_default=False, default=False)),
                ("depth", models.PositiveSmallIntegerField(db_default=0, default=0)),
                ("spawn_key", models.CharField(blank=True, db_default="", default="", max_length=64)),
                ("awaited", models.BooleanField(db_default=False, default=False)),
                (
                    "owner",
                    scheduler.models.base.OwnerField(
                        blank=True,
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "parent",
                    models.ForeignKey(
                        blank=True,
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="children",
                        to="scheduler.run",
                    ),
                ),
                (
                    "root",
                    models.ForeignKey(
                        blank=True,
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="descendants",
                        to="scheduler.run",
                    ),
                ),
            ],
            options={
                "abstract": False,
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="Conversation",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("title", models.CharField(blank=True, max_length=200)),
                (
                    "hidden",
                    models.BooleanField(default=False, help_text="Background work: it is not among its owner's chats."),
                ),
                (
                    "max_messages",
                    models.PositiveIntegerField(blank=True, help_text="Older messages are deleted.", null=True),
                ),
                (
                    "read_untrusted_text",
                    models.BooleanField(default=False, help_text="Text from an outside source has entered it."),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                ("updated_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                (
                    "owner",
                    scheduler.models.base.OwnerField(
                        blank=True,
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "parent",
                    models.ForeignKey(
                        blank=True,
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="subagents",
                        to="scheduler.conversation",
                    ),
                ),
                (
                    "active_run",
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
                    "run",
                    models.ForeignKey(
                        blank=True,
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="conversations",
                        to="scheduler.run",
                    ),
                ),
            ],
            options={
                "abstract": False,
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="Attempt",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("number", models.PositiveIntegerField()),
                (
                    "ending",
                    models.CharField(
                        choices=[
                            ("succeeded", "Succeeded"),
                            ("failed", "Failed"),
                            ("permanent", "Failed permanently"),
                            ("timed_out", "Timed Out"),
                            ("cancelled", "Cancelled"),
                            ("lost", "Lost with its scheduler"),
                            ("interrupted", "Interrupted"),
                            ("unstarted", "Handed back unstarted"),
                            ("deferred", "Deferred"),
                            ("unfit", "Meant for another release"),
                        ],
                        max_length=12,
                    ),
                ),
                ("worker", models.CharField(max_length=100)),
                ("started_at", models.DateTimeField(null=True)),
                ("finished_at", models.DateTimeField()),
                ("error", models.TextField(blank=True)),
                ("traceback", models.TextField(blank=True)),
                ("output", models.TextField(blank=True)),
                (
                    "run",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="attempts",
                        to="scheduler.run",
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
                "abstract": False,
                "default_permissions": (),
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="Schedule",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("name", models.CharField(max_length=200)),
                ("description", models.TextField(blank=True)),
                ("key", models.CharField(blank=True, help_text="The name that upserts find it by.", max_length=200)),
                ("key_digest", models.CharField(editable=False, max_length=64, null=True)),
                ("tags", models.JSONField(blank=True, default=list)),
                ("metadata", models.JSONField(blank=True, default=dict)),
                (
                    "visibility",
                    models.CharField(
                        choices=[
                            ("private", "Private"),
                            ("user", "User"),
                            ("workspace", "Workspace"),
                            ("system", "System"),
                        ],
                        default="user",
                        max_length=10,
                    ),
                ),
                (
                    "trusted",
                    models.BooleanField(
                        default=False, editable=False, help_text="Its task was chosen by the host's code."
                    ),
                ),
                (
                    "managed_by",
                    models.CharField(
                        blank=True, editable=False, help_text="The app that it changes through.", max_length=50
                    ),
                ),
                ("source", models.CharField(blank=True, max_length=50)),
                ("source_id", models.CharField(blank=True, max_length=200)),
                ("created_by", models.CharField(blank=True, max_length=255)),
                (
                    "type",
                    models.CharField(
                        choices=[
                            ("cron", "Cron"),
                            ("calendar", "Calendar"),
                            ("interval", "Interval"),
                            ("fixed_rate", "Fixed Rate"),
                            ("fixed_delay", "Fixed Delay"),
                            ("one_time", "One Time"),
                            ("manual", "Manual"),
                        ],
                        max_length=12,
                    ),
                ),
                ("expression", models.TextField(blank=True)),
                ("syntax", models.CharField(blank=True, choices=[("cron", "Cron"), ("rrule", "RRULE")], max_length=5)),
                ("timezone", models.CharField(max_length=64)),
                ("interval_seconds", models.FloatField(blank=True, null=True)),
                ("run_at", models.DateTimeField(blank=True, null=True)),
                ("start_at", models.DateTimeField(blank=True, null=True)),
                ("end_at", models.DateTimeField(blank=True, null=True)),
                ("max_runs", models.PositiveIntegerField(blank=True, null=True)),
                ("stagger_seconds", models.PositiveIntegerField(default=0)),
                ("stagger_offset", models.PositiveIntegerField(default=0, editable=False)),
                ("task_type", models.CharField(max_length=200)),
                ("task_input", models.JSONField(blank=True, default=dict)),
                ("task_metadata", models.JSONField(blank=True, default=dict)),
                ("queue", models.CharField(max_length=100)),
                ("priority", models.SmallIntegerField(default=0, help_text="Higher goes first.")),
                ("quiet", models.BooleanField(default=False, help_text="Don't send the owner its results.")),
                ("max_attempts", models.PositiveSmallIntegerField()),
                ("retry_delay_seconds", models.FloatField()),
                ("timeout_seconds", models.FloatField()),
                ("grace_seconds", models.PositiveIntegerField()),
                (
                    "missed_run_policy",
                    models.CharField(
                        choices=[
                            ("skip", "Skip"),
                            ("run_once", "Run Once"),
                            ("catch_up", "Catch Up"),
                            ("fail", "Fail"),
                            ("ask_user", "Ask User"),
                        ],
                        max_length=10,
                    ),
                ),
                ("max_catch_up_runs", models.PositiveIntegerField()),
                ("catch_up_window_seconds", models.PositiveIntegerField()),
                (
                    "concurrency_policy",
                    models.CharField(
                        choices=[
                            ("skip_if_running", "Skip If Running"),
                            ("allow_overlap", "Allow Overlap"),
                            ("queue_if_running", "Queue If Running"),
                            ("cancel_previous", "Cancel Previous"),
                            ("replace_previous", "Replace Previous"),
                        ],
                        max_length=20,
                    ),
                ),
                ("required_permissions", models.JSONField(blank=True, default=list)),
                ("requires_confirmation", models.BooleanField(default=False)),
                (
                    "confirmation_policy",
                    models.CharField(
                        choices=[("once", "Once"), ("each_run", "Each Run")], default="once", max_length=10
                    ),
                ),
                (
                    "confirmation_reason",
                    models.CharField(
                        blank=True,
                        editable=False,
                        help_text="Why it awaits confirmation; empty when it doesn't.",
                        max_length=200,
                    ),
                ),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("active", "Active"),
                            ("paused", "Paused"),
                            ("disabled", "Disabled"),
                            ("pending_confirmation", "Pending Confirmation"),
                            ("completed", "Completed"),
                            ("failed", "Failed"),
                            ("deleted", "Deleted"),
                        ],
                        default="active",
                        editable=False,
                        max_length=20,
                    ),
                ),
                ("next_run_at", models.DateTimeField(editable=False, null=True)),
                ("last_run_at", models.DateTimeField(editable=False, null=True)),
                ("last_occurrence_at", models.DateTimeField(editable=False, null=True)),
                ("run_count", models.PositiveBigIntegerField(default=0, editable=False)),
                ("extra_run_count", models.PositiveBigIntegerField(default=0, editable=False)),
                ("version", models.PositiveIntegerField(default=1, editable=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                ("updated_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                (
                    "conversation",
                    models.ForeignKey(
                        blank=True,
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="schedules",
                        to="scheduler.conversation",
                    ),
                ),
                (
                    "owner",
                    scheduler.models.base.OwnerField(
                        blank=True,
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "permissions": [
                    ("administer", "Can administer the scheduler"),
                    ("run_command", "Can run listed commands"),
                ],
                "abstract": False,
                "base_manager_name": "objects",
            },
        ),
        migrations.AddField(
            model_name="run",
            name="schedule",
            field=models.ForeignKey(
                blank=True,
                db_constraint=False,
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="runs",
                to="scheduler.schedule",
            ),
        ),
        migrations.CreateModel(
            name="Event",
            fields=[
                ("id", models.BigIntegerField(primary_key=True, serialize=False)),
                ("type", models.CharField(max_length=50)),
                ("created_at", models.DateTimeField()),
                (
                    "visibility",
                    models.CharField(
                        choices=[
                            ("private", "Private"),
                            ("user", "User"),
                            ("workspace", "Workspace"),
                            ("system", "System"),
                        ],
                        max_length=10,
                    ),
                ),
                (
                    "actor",
                    models.CharField(
                        blank=True, help_text="Who did it; empty for the engine and host code.", max_length=255
                    ),
                ),
                ("data", models.JSONField(default=dict)),
                (
                    "owner",
                    scheduler.models.base.OwnerField(
                        blank=True,
                        db_constraint=False,
                        db_index=False,
                        null=True,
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
                        related_name="events",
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
                        related_name="events",
                        to="scheduler.schedule",
                    ),
                ),
            ],
            options={
                "abstract": False,
                "default_permissions": ("view",),
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="Overview",
            fields=[],
            options={
                "verbose_name_plural": "overview",
                "proxy": True,
                "default_permissions": (),
                "indexes": [],
                "constraints": [],
            },
            bases=("scheduler.worker",),
        ),
        migrations.CreateModel(
            name="Message",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                (
                    "role",
                    models.CharField(
                        choices=[
                            ("user", "User"),
                            ("assistant", "Assistant"),
                            ("tool", "Tool"),
                            ("task", "Task"),
                            ("report", "Report"),
                            ("escalation", "Escalation"),
                            ("error", "Error"),
                        ],
                        max_length=10,
                    ),
                ),
                ("text", models.TextField(blank=True)),
                ("tool", models.CharField(blank=True, max_length=64)),
                ("arguments", models.JSONField(blank=True, null=True)),
                ("untrusted", models.BooleanField(default=False, help_text="It comes from an outside source.")),
                ("delivered", models.BooleanField(default=False, help_text="It sent the owner a notification.")),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                (
                    "entered_at",
                    models.DateTimeField(
                        help_text="When it joined the history; empty while it awaits a turn.", null=True
                    ),
                ),
                (
                    "conversation",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="messages",
                        to="scheduler.conversation",
                    ),
                ),
                (
                    "owning_run",
                    models.ForeignKey(
                        blank=True,
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="messages",
                        to="scheduler.run",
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
            ],
            options={
                "ordering": ["id"],
                "abstract": False,
                "default_permissions": (),
                "base_manager_name": "objects",
                "indexes": [
                    models.Index(fields=["conversation", "entered_at", "id"], name="message_history"),
                    scheduler.models.base.SparseIndex(
                        fields=["owning_run"], name="message_owning_run", only=models.Q(("owning_run__isnull", False))
                    ),
                ],
            },
        ),
        migrations.AddIndex(
            model_name="conversation",
            index=scheduler.models.base.SparseIndex(
                fields=["owner", "updated_at"], name="conversation_owner", only=models.Q(("owner__isnull", False))
            ),
        ),
        migrations.AddIndex(
            model_name="conversation",
            index=scheduler.models.base.SparseIndex(
                fields=["run"], name="conversation_run", only=models.Q(("run__isnull", False))
            ),
        ),
        migrations.AddIndex(
            model_name="conversation",
            index=scheduler.models.base.SparseIndex(
                fields=["parent"], name="conversation_parent", only=models.Q(("parent__isnull", False))
            ),
        ),
        migrations.AddIndex(
            model_name="schedule",
            index=scheduler.models.base.SparseIndex(
                fields=["next_run_at", "-priority"], name="schedule_due", only=models.Q(("next_run_at__isnull", False))
            ),
        ),
        migrations.AddIndex(
            model_name="schedule",
            index=scheduler.models.base.SparseIndex(
                fields=["owner", "id"], name="schedule_owner", only=models.Q(("owner__isnull", False))
            ),
        ),
        migrations.AddIndex(
            model_name="schedule",
            index=scheduler.models.base.SparseIndex(
                fields=["visibility", "id"], name="schedule_workspace", only=models.Q(("visibility", "workspace"))
            ),
        ),
        migrations.AddIndex(
            model_name="schedule",
            index=scheduler.models.base.SparseIndex(
                fields=["status", "id"], name="schedule_inactive", only=models.Q(("status", "active"), _negated=True)
            ),
        ),
        migrations.AddIndex(
            model_name="schedule",
            index=scheduler.models.base.SparseIndex(
                fields=["source"], name="schedule_declared", only=models.Q(("source", "code"))
            ),
        ),
        migrations.AddConstraint(
            model_name="schedule",
            constraint=models.UniqueConstraint(fields=("key_digest",), name="schedule_key"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["finished_at", "schedule"], name="run_finished"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=scheduler.models.base.SparseIndex(
                fields=["status", "-priority", "ready_at", "id"],
                name="run_unfinished",
                only=models.Q(("finished_at__isnull", True), ("status", "queued"), _connector="OR"),
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=scheduler.models.base.SparseIndex(
                fields=["status", "id"],
                name="run_setbacks",
                only=models.Q(("status__in", ["failed", "cancelled", "skipped", "missed"])),
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=scheduler.models.base.SparseIndex(
                fields=["owner", "id"], name="run_owner", only=models.Q(("owner__isnull", False))
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=scheduler.models.base.SparseIndex(
                fields=["visibility", "id"], name="run_workspace", only=models.Q(("visibility", "workspace"))
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=scheduler.models.base.SparseIndex(
                fields=["parent", "spawn_key"], name="run_parent", only=models.Q(("parent__isnull", False))
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=scheduler.models.base.SparseIndex(
                fields=["root"], name="run_root", only=models.Q(("root__isnull", False))
            ),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.UniqueConstraint(fields=("schedule", "scheduled_at"), name="run_occurrence"),
        ),
        migrations.AddIndex(
            model_name="event",
            index=scheduler.models.base.SparseIndex(
                fields=["schedule", "id"], name="event_schedule", only=models.Q(("schedule__isnull", False))
            ),
        ),
        migrations.AddIndex(
            model_name="event",
            index=scheduler.models.base.SparseIndex(
                fields=["owner", "id"], name="event_owner", only=models.Q(("owner__isnull", False))
            ),
        ),
        migrations.AddIndex(
            model_name="event",
            index=scheduler.models.base.SparseIndex(
                fields=["visibility", "id"], name="event_workspace", only=models.Q(("visibility", "workspace"))
            ),
        ),
        migrations.AddIndex(
            model_name="event",
            index=scheduler.models.base.SparseIndex(
                fields=["run"], name="event_run", only=models.Q(("run__isnull", False), ("schedule__isnull", True))
            ),
        ),
    ]
