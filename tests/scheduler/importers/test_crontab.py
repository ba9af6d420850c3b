import ast
import re

import pytest

from scheduler import service
from scheduler.models import Event, Schedule
from scheduler.testing import run_due

CRONTAB = """\
# m h dom mon dow command
MAILTO=""
30 2 * * mon-fri /usr/bin/backup --all >/dev/null 2>&1

CRON_TZ = "Europe/Rome"
@daily /usr/bin/backup --quick
"""


@pytest.fixture
def backup_is_listed(settings):
    settings.SCHEDULER = {"COMMANDS": {"backup": {"program": ["/usr/bin/backup"], "allow_arguments": True}}}


def suggested_settings(output):
    return ast.literal_eval("{" + re.search(r'    "COMMANDS": \{.*\n    \},', output, re.DOTALL)[0] + "}")


def imported():
    return list(Schedule.objects.order_by("pk").values_list("expression", "timezone", "task_input", "status"))


@pytest.mark.parametrize(
    "text",
    [CRONTAB, "\ufeff" + CRONTAB.replace("\n", "\r\n"), CRONTAB.replace(" ", " \t").replace("\n", " \n  ").strip()],
)
def test_jobs_arrive_paused_however_the_file_was_saved(run_import, backup_is_listed, text):
    assert "2 created." in run_import("crontab", text, "--timezone", "asia/tokyo")
    assert imported() == [
        ("30 2 * * mon-fri", "Asia/Tokyo", {"command": "backup", "args": ["--all"]}, "paused"),
        ("@daily", "Europe/Rome", {"command": "backup", "args": ["--quick"]}, "paused"),
    ]


def test_pasting_the_suggested_settings_gives_a_job_that_runs_as_under_cron(run_import, settings, tmp_path):
    (tmp_path / "job.sh").write_text('echo "$GREETING|$1|$2" > ran\n')
    text = f'GREETING="good day"\n0 9 * * * cd {tmp_path} && sh job.sh 100\\% "$GREETING"\n'
    settings.SCHEDULER = suggested_settings(run_import("crontab", text))
    assert not Schedule.objects.exists()

    run_import("crontab", text, "--resume")
    run_due(at=Schedule.objects.get().next_run_at)

    assert (tmp_path / "ran").read_text() == "good day|100%|good day\n"


def test_a_job_that_needs_a_shell_is_imported_once_a_script_is_listed_for_it(run_import, settings):
    text = "0 3 * * * pg_dump shop | gzip > /backups/shop.gz\n"
    output = run_import("crontab", text)
    assert "It uses a pipe" in output
    settings.SCHEDULER = suggested_settings(output)

    assert "1 created." in run_import("crontab", text)
    assert Schedule.objects.get().task_input["command"].startswith("pg_dump-")


def test_one_bad_line_stops_everything_unless_it_is_skipped(run_import, backup_is_listed):
    text = f"{CRONTAB}@reboot /usr/bin/backup\n61 * * * * /usr/bin/backup\nnonsense\n"

    output = run_import("crontab", text)
    assert re.findall(r"refused +(line \d)", output) == ["line 7", "line 8", "line 9"]
    assert "CommandError: Nothing was imported" in output
    assert not Schedule.objects.exists()

    assert "CommandError" not in run_import("crontab", text, "--skip-refused")
    assert Schedule.objects.count() == 2


def test_a_dry_run_shows_the_same_and_leaves_nothing(run_import, backup_is_listed):
    dry = run_import("crontab", CRONTAB, "--dry-run")
    assert not Schedule.objects.exists() and not Event.objects.exists()

    assert dry.splitlines()[:-1] == run_import("crontab", CRONTAB).splitlines()[:-1]


def test_repeating_it_keeps_what_the_operator_has_done_since(run_import, backup_is_listed):
    run_import("crontab", CRONTAB)
    service.update_schedule(service.resume_schedule(Schedule.objects.earliest("pk")), name="Backup", max_attempts=5)
    before = list(Schedule.objects.order_by("pk").values()), Event.objects.count()

    assert "2 unchanged." in run_import("crontab", f"# moved down a line\n{CRONTAB}")
    assert (list(Schedule.objects.order_by("pk").values()), Event.objects.count()) == before


def test_resume_switches_on_what_an_earlier_import_paused(run_import, backup_is_listed):
    run_import("crontab", CRONTAB)
    run_import("crontab", CRONTAB, "--resume")

    assert [status for *_, status in imported()] == ["active", "active"]


def test_a_system_crontab_is_not_mistaken_for_a_users(run_import, backup_is_listed):
    text = "17 * * * * root /usr/bin/backup\n"

    assert "add --system" in run_import("crontab", text)
    assert "Cron ran it as root" in run_import("crontab", text, "--system")
    assert Schedule.objects.get().task_input == {"command": "backup"}


def test_secret_variables_are_neither_printed_nor_stored(run_import):
    output = run_import("crontab", "PGPASSWORD=hunter2\n@daily pg_dump shop\n@daily login $PGPASSWORD\n")

    assert "Not copied, being secret: PGPASSWORD" in output
    assert "hunter2" not in output


def test_a_long_import_shows_progress_and_is_still_all_or_nothing(run_import, backup_is_listed):
    jobs = "".join(f"@daily /usr/bin/backup {number}\n" for number in range(260))

    assert "250 of 261 entries\n261 of 261 entries" in run_import("crontab", f"{jobs}nonsense", "--resume")
    assert not Schedule.objects.exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["crontab"], "Name the crontab file"),
        (["crontab", None, "/no/such/file"], "Cannot read /no/such/file"),
        (["crontab", CRONTAB.encode("utf-16")], "not UTF-8"),
        (["crontab", CRONTAB, "--timezone", "Europe/Roma"], "Did you mean 'Europe/Rome'?"),
        (["crontab", CRONTAB, "--owner", "nobody"], "There is no user 'nobody'"),
        (["celery-beat"], "has no django-celery-beat tables"),
    ],
)
def test_a_mistaken_command_says_what_is_wrong(run_import, arguments, message):
    assert message in run_import(*arguments)
