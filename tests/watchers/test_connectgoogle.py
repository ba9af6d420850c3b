import base64
import hashlib
import io
import json
import re
from urllib.parse import parse_qsl, urlencode

import httpx2
import pytest
from django.core.management import CommandError, call_command

from scheduler.models import Credential
from tests.support.http_server import Reply
from tests.watchers.fakes.google import FakeGmail
from watchers import service


class ConsentingGoogle(FakeGmail):
    denies = False
    grants = None

    @property
    def settings(self):
        return super().settings | {"GOOGLE_CONSENT_URL": f"{self.url}/consent"}

    def serve(self, request):
        form = dict(parse_qsl(request.body.decode()))
        if request.route == "/consent":
            self.asked = request.query
            answer = {"state": self.asked["state"]} | ({"error": "access_denied"} if self.denies else {"code": "4/c"})
            return Reply(302, b"", {"Location": f"{self.asked['redirect_uri']}?{urlencode(answer)}"})
        if form.get("grant_type") != "authorization_code":
            return super().serve(request)
        challenge = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).decode()
        assert (challenge.rstrip("="), form["code"]) == (self.asked["code_challenge"], "4/c")
        assert (form["redirect_uri"], self.asked["access_type"]) == (self.asked["redirect_uri"], "offline")
        return Reply(body={"refresh_token": "sesame-refresh", "scope": self.grants or self.asked["scope"]})


@pytest.fixture
def google(start, monkeypatch):
    monkeypatch.setattr("webbrowser.open", lambda url: httpx2.get(url, follow_redirects=True, trust_env=False))
    return start(ConsentingGoogle)


@pytest.fixture
def connect(user, tmp_path):
    path = tmp_path / "client.json"
    path.write_text(json.dumps({"installed": {"client_id": "client-1", "client_secret": "sesame-client"}}))

    def connect(*options):
        call_command("connectgoogle", "owner", path, *options, stdout=connect.output)

    connect.output, connect.path = io.StringIO(), path
    return connect


def test_consent_gives_a_credential_that_works_and_again_renews_it(google, connect, user):
    connect(), connect("--only", "gmail")
    watcher = service.create_watcher(owner=user, name="Mail", provider="gmail", credential=Credential.objects.get())
    assert service.check_connection(watcher).ok
    assert google.asked["scope"] == "https://www.googleapis.com/auth/gmail.readonly"
    assert "sesame" not in connect.output.getvalue()


def test_on_a_server_the_answer_is_pasted(google, connect, monkeypatch):
    def paste(prompt):
        page = re.search(r"http\S+", connect.output.getvalue())[0]
        return f" {httpx2.get(page, trust_env=False).headers['Location']} "

    monkeypatch.setattr("builtins.input", paste)
    connect("--no-browser")
    assert Credential.objects.get().reveal() == google.secret


@pytest.mark.parametrize(("change", "message"), [({"denies": True}, "access_denied"), ({"grants": "x"}, "every box")])
def test_nothing_is_stored_without_full_consent(google, connect, change, message):
    vars(google).update(change)
    with pytest.raises(CommandError, match=message):
        connect()
    assert not Credential.objects.exists()


def test_an_answer_to_another_request_is_refused(google, connect, monkeypatch):
    monkeypatch.setattr("builtins.input", lambda prompt: "/?state=other&code=4/c")
    with pytest.raises(CommandError, match="does not come from this consent page"):
        connect("--no-browser")


def test_the_wrong_kind_of_client_file_is_named(connect):
    connect.path.write_text('{"type": "service_account"}')
    with pytest.raises(CommandError, match="Desktop app"):
        connect()
