"""Worked cases from RFC 5545, cron's manual and public bug reports. The answers are model-derived and cross-checked."""

import json
from datetime import datetime
from pathlib import Path

import pytest
from django.core.exceptions import ValidationError

from scheduler.recurrence import next_runs, parse

CASES = [json.loads(line) for line in Path(__file__).with_name("cases.jsonl").read_text().splitlines()]


def cases(*, refused):
    return [pytest.param(case, id=case["id"]) for case in CASES if case.get("refuse", False) == refused]


@pytest.mark.parametrize("case", cases(refused=False))
def test_the_runs_are_as_specified_before_and_after_normalising(case):
    expected = [datetime.fromisoformat(run) for run in case["expect"]]
    after, count = datetime.fromisoformat(case["after"]), len(expected) + case.get("exhausted", False)
    recurrence = parse(case["expression"], case["timezone"])

    for expression in (case["expression"], recurrence.expression):
        assert next_runs(expression, timezone=case["timezone"], after=after, count=count) == expected
    assert [recurrence.next_after(moment) for moment in [after, *expected]][: len(expected)] == expected


@pytest.mark.parametrize("case", cases(refused=True))
def test_a_meaningless_expression_is_refused(case):
    with pytest.raises(ValidationError) as refusal:
        parse(case["expression"], case["timezone"])

    assert set(refusal.value.message_dict) == {"timezone" if "unknown-timezone" in case["id"] else "expression"}
