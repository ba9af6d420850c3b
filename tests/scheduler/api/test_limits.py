import json

import pytest

from scheduler.models import Schedule

START = '{"name": "a \\" [ {", "task_type": "sample.echo", '
BODIES = {
    "deep": ('"metadata": ' + '{"a":' * 25 + "1" + "}" * 25 + "}", "metadata"),
    "deeper": ('"task_input": ' + "[" * 100 + "]" * 100 + "}", "task_input"),
    "bottomless": ('"task_input": ' + '{"a":' * 100_000, "task_input"),
    "large": ('"task_input": {"value": "' + "x" * 300_000 + '"}}', "task_input"),
    "huge": ('"description": "' + "x" * 3_000_000 + '", "key": "k"}', "description"),
    "huge, then cut": ('"description": "' + "x" * 2_000_000 + '", "key": "' + "k" * 200_000 + '"}', "description"),
    "wide": ('"tags": [' + "0," * 300_000 + "0]}", "tags"),
    "NUL": ('"description": "a\\u0000"}', "description"),
    "NUL in a key": ('"metadata": {"a": [{"\\u0000": 1}]}}', "metadata"),
    "surrogate": ('"description": "\\ud800"}', "description"),
    "NaN": ('"task_input": {"value": NaN}}', "task_input"),
    "overflow": ('"interval_seconds": 1e999}', "interval_seconds"),
    "cut short": ('"key"', "detail"),
}


@pytest.mark.parametrize("case", BODIES)
@pytest.mark.parametrize(("path", "wrapper"), [("", "{}"), ("bulk/", "[{}]")])
def test_input_past_a_limit_is_a_400_that_names_the_field(api, case, path, wrapper):
    rest, field = BODIES[case]
    response = api.generic("POST", f"/api/schedules/{path}", wrapper.format(START + rest), "application/json")
    assert (response.status_code, list(response.json())) == (400, [field])
    assert len(response.content) < 300
    assert not Schedule.objects.exists()


def test_nul_in_a_query_or_a_form_names_the_field(api):
    assert list(api.get("/api/schedules/?search=%00").json()) == ["search"]
    assert list(api.post("/api/schedules/", {"name": "\0"}, format="multipart").json()) == ["name"]


@pytest.mark.parametrize("body", [b"[]", b"1", b'"x"', b"null", b"\xff"])
def test_a_body_that_is_no_object_is_a_400(api, body):
    assert api.generic("POST", "/api/schedules/", body, "application/json").status_code == 400


def test_a_file_saved_with_a_byte_order_mark_is_read(api):
    body = json.dumps({"name": "Été", "task_type": "sample.noop"}, ensure_ascii=False).encode("utf-8-sig")
    assert api.generic("POST", "/api/schedules/", body, "application/json").json()["name"] == "Été"
