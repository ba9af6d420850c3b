import pytest
from django.core.exceptions import ValidationError

from watchers.rules import clean_rules, decide

EVENT = {"title": "Café  CLOSED", "text": "Back on Monday", "from": "Boss <BOSS@example.com>", "labels": "work"}


@pytest.mark.parametrize(
    ("condition", "matches"),
    [
        ({"field": "from", "contains": "boss@"}, True),
        ({"field": " Subject ", "equals": "cafe\u0301 closed "}, True),
        ({"field": "title", "equals": "café"}, False),
        ({"field": "text", "starts_with": ["soon", "back"]}, True),
        ({"field": "text", "ends_with": "back"}, False),
        ({"field": "any", "contains": "monday"}, True),
        ({"field": "labels", "contains": "work"}, True),
        ({"field": "url", "contains": "work"}, False),
        ({"field": "title", "contains": ".*"}, False),
        ({}, True),
    ],
)
def test_conditions(condition, matches):
    rules = clean_rules([condition | {"disposition": "Silent"}], ["labels"])
    assert (decide(rules, EVENT) is not None) == matches


def test_the_first_match_decides_and_is_the_reason():
    rules = [
        {"field": "from", "contains": "intern@", "disposition": "silent"},
        {"field": "from", "contains": "boss@", "disposition": "escalate"},
        {"disposition": "silent"},
    ]
    assert decide(rules, EVENT) == ("escalate", "Rule 2: from contains “boss@”.")


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        ({"disposition": "silent"}, "Give a list"),
        ([{"disposition": "silent"}] * 101, "at most 100"),
        (["boss@"], "Rule 1: write it like"),
        ([{"field": "form", "contains": "x", "disposition": "notify"}], "field must be one of title, text, from"),
        ([{"field": "from", "matches": "x", "disposition": "notify"}], "'matches' is not"),
        ([{"field": "from", "contains": "x", "disposition": "shout"}], "disposition must be"),
        ([{"field": "from", "disposition": "notify"}], "exactly one of"),
        ([{"field": "from", "contains": " ", "disposition": "notify"}], "takes text"),
        ([{"field": "from", "contains": "\x00", "disposition": "notify"}], "takes text"),
        ([{"field": "from", "contains": 7, "disposition": "notify"}], "takes text"),
        ([{"disposition": "silent"}, {"disposition": "notify"}], "must be the last"),
    ],
)
def test_a_mistake_is_named(rules, cause):
    with pytest.raises(ValidationError) as caught:
        clean_rules(rules, [])
    assert cause in caught.value.message_dict["rules"][0]
