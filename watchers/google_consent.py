"""Google's consent flow for an installed application: a loopback redirect, with PKCE."""

import base64
import hashlib
import secrets
from collections.abc import Sequence
from urllib.parse import parse_qsl, urlencode, urlsplit

from asgiref.sync import async_to_sync

from watchers.conf import config
from watchers.providers import Refused, http


class Consent:
    def __init__(self, client_id: str, client_secret: str, scopes: Sequence[str], redirect_uri: str) -> None:
        self.client = {"client_id": client_id, "client_secret": client_secret}
        self.scopes, self.redirect_uri = scopes, redirect_uri
        self.state, self.verifier = secrets.token_urlsafe(24), secrets.token_urlsafe(48)

    @property
    def url(self) -> str:
        """Where the user goes to agree."""
        query = {
            "client_id": self.client["client_id"],
            "redirect_uri": self.redirect_uri,
            "response_type": "code",
            "scope": " ".join(self.scopes),
            "access_type": "offline",
            "prompt": "consent",  # otherwise only an account's first consent yields a refresh token
            "state": self.state,
            "code_challenge": base64.urlsafe_b64encode(hashlib.sha256(self.verifier.encode()).digest()).rstrip(b"="),
            "code_challenge_method": "S256",
        }
        return f"{config().GOOGLE_CONSENT_URL}?{urlencode(query)}"

    def is_answered_by(self, address: str) -> bool:
        return secrets.compare_digest(_query(address).get("state", "").encode(), self.state.encode())

    def finish(self, address: str) -> dict[str, str]:
        """The credential's secret, from the address to which Google sent the browser."""
        answer = _query(address)
        if not self.is_answered_by(address):
            raise Refused("That address does not come from this consent page.")
        if "code" not in answer:
            raise Refused(f"Google did not grant access ({answer.get('error')}).")
        form = {"grant_type": "authorization_code", "code": answer["code"], "code_verifier": self.verifier}
        response = async_to_sync(http.request)(
            "POST",
            config().GOOGLE_TOKEN_URL,
            guarded=False,
            data={**form, **self.client, "redirect_uri": self.redirect_uri},
        )
        if not response.is_success:
            raise Refused(f"Google refused the code ({http.error_body(response).get('error', response.status_code)}).")
        tokens = http.json_of(response)
        if missing := set(self.scopes).difference(tokens["scope"].split()):
            raise Refused(
                f"Access to {', '.join(sorted(missing))} was not granted. Tick every box on the consent page."
            )
        if "refresh_token" not in tokens:
            raise Refused("Google gave no refresh token.")
        return self.client | {"refresh_token": tokens["refresh_token"]}


def _query(address: str) -> dict[str, str]:
    return dict(parse_qsl(urlsplit(address.strip()).query))
