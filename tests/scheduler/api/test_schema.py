import pytest
from django.core.management import call_command
from drf_spectacular.drainage import GENERATOR_STATS, reset_generator_stats
from drf_spectacular.validation import validate_schema

from scheduler.api.views import schema


@pytest.mark.once
def test_the_schema_is_valid_and_has_no_warnings(api):
    schema.openapi.cache_clear()
    reset_generator_stats()
    document = api.get("/api/schema/", HTTP_ACCEPT="application/vnd.oai.openapi").json()
    assert not GENERATOR_STATS
    validate_schema(document)
    assert {"/api/schedules/{id}/run-now/", "/api/runs/", "/api/task-types/{name}/"} <= document["paths"].keys()
    assert "/api/schedules/{id}/run_now/" not in document["paths"]
    assert "secret" not in document["components"]["schemas"]["Credential"]["properties"]


@pytest.mark.once
def test_it_adds_no_warnings_to_a_hosts_own_schema(db, tmp_path):
    call_command("spectacular", "--fail-on-warn", file=tmp_path / "schema.yaml")
    assert "/api/schedules/" in (tmp_path / "schema.yaml").read_text()
