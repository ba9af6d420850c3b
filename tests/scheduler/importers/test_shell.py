import os
import subprocess
from random import Random

import pytest

from scheduler.importers.shell import NeedsShell, arguments


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("/bin/backup --all >/dev/null 2>&1", ["/bin/backup", "--all"]),
        ("/bin/backup 2 &> /dev/null # nightly; it's slow", ["/bin/backup", "2"]),
        (r"date +\%F a#b '#c'", ["date", "+%F", "a#b", "#c"]),
        ("curl -s 'https://example.com/?a=1&b=2'", ["curl", "-s", "https://example.com/?a=1&b=2"]),
        (r"find /tmp -name '*.log' -exec rm {} \;", ["find", "/tmp", "-name", "*.log", "-exec", "rm", "{}", ";"]),
        ("~/bin/tidy $HOME/a", ["/home/me/bin/tidy", "/home/me/a"]),
        ("cd /srv/app && ./manage.py clearsessions", ["env", "-C", "/srv/app", "./manage.py", "clearsessions"]),
        ("cd app&&make", ["env", "-C", "/home/me/app", "make"]),
        ("python3 tidy.py", ["env", "-C", "/home/me", "python3", "tidy.py"]),
        ("LANG=C sort /etc/hosts", ["env", "LANG=C", "sort", "/etc/hosts"]),
    ],
)
def test_a_simple_command_becomes_its_arguments(command, expected):
    assert arguments(command, {}, "/home/me") == expected


@pytest.mark.parametrize(
    ("command", "feature"),
    [
        ("dump | gzip", "pipe"),
        ("dump >> /var/log/dump.log 2>&1", "redirection"),
        ("a && b", "more than one"),
        ("cd /srv; make", "more than one"),
        ("rm /tmp/*.log", "wildcard"),
        ('echo "$(date)"', "substitution"),
        ("echo $UNSET", "UNSET"),
        ("mail -s 'at 5%' me", "%"),
        (". /etc/profile", "shell's own"),
        ("echo 'open", "unclosed"),
    ],
)
def test_what_only_a_shell_can_do_is_named(command, feature):
    with pytest.raises(NeedsShell, match=feature):
        arguments(command, {}, "/home/me")


def test_whatever_is_accepted_gets_the_arguments_that_sh_would_give(tmp_path):
    random, variables, accepted = Random(0), {"A": "one two", "B": "it's", "EMPTY": ""}, 0
    pieces = [*"   ab'\"\\#~=/", "$A", "${B}", "$EMPTY", "'x y'", '"$A"', '"\\$A"', "\\ ", "{}", "''"]
    for _ in range(400):
        command = "printf '<\\%s>' " + "".join(random.choices(pieces, k=random.randint(1, 6))) + " end"
        try:
            words = arguments(command, variables, str(tmp_path))
        except NeedsShell:
            continue
        environment = {"HOME": str(tmp_path), "PATH": os.defpath, **variables}
        shell = subprocess.run(["sh", "-c", command.replace("\\%", "%")], env=environment, capture_output=True)
        assert shell.stdout.decode() == "".join(f"<{word}>" for word in words[words.index("<%s>") + 1 :] or [""]), (
            command
        )
        accepted += 1
    assert accepted > 150
