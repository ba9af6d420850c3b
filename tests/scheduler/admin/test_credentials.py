import pytest

from scheduler import service
from scheduler.models import Credential, Event

LIST = "/admin/scheduler/credential/"


@pytest.fixture
def credential(user):
    return service.create_credential(name="GitHub", secret="hunter2-token", actor=user)


@pytest.mark.parametrize(
    ("typed", "stored"), [(" hunter2-token ", {"token": "hunter2-token"}), ('{"key": "hunter2"}', {"key": "hunter2"})]
)
def test_a_secret_is_stored_and_never_shown(client, user, typed, stored):
    page = client.post(f"{LIST}add/", {"name": "GitHub", "secret": typed, "_continue": "1"}, follow=True)
    credential = Credential.objects.get()
    assert (credential.reveal(), credential.owner) == (stored, user)
    assert Event.objects.get().data["via"] == "admin"
    for text in (page.text, client.get(LIST).text):
        assert "GitHub" in text and "hunter2" not in text and credential.sealed not in text


def test_a_refused_form_does_not_echo_the_secret(client):
    page = client.post(f"{LIST}add/", {"name": "GitHub", "secret": '{"key": "hunter2'})
    assert "secret" in page.context["adminform"].form.errors and "hunter2" not in page.text


def test_an_empty_secret_keeps_the_stored_one(client, credential):
    client.post(f"{LIST}{credential.pk}/change/", {"name": "Renamed", "secret": " "})
    credential.refresh_from_db()
    assert (credential.name, credential.reveal()) == ("Renamed", {"token": "hunter2-token"})


def test_a_superuser_can_neither_write_nor_probe_another_users_secret(admin_client, credential):
    assert 'name="secret"' not in admin_client.get(f"{LIST}{credential.pk}/change/").text
    assert admin_client.post(f"{LIST}{credential.pk}/change/", {"name": "x", "secret": "y"}).status_code == 403
    assert admin_client.get(LIST, {"sealed__startswith": "g"}).status_code == 400


def test_deleting_goes_through_the_service(client, credential):
    assert "GitHub" in client.get(f"{LIST}{credential.pk}/delete/").text
    client.post(f"{LIST}{credential.pk}/delete/", {"post": "yes"})
    assert not Credential.objects.exists() and Event.objects.filter(type="credential.deleted").exists()
