import pytest
from rest_framework.test import APIClient

from tests.scheduler.api.sockets import Server


class Client(APIClient):
    default_format = "json"


@pytest.fixture
def client_of(db):
    def make(user):
        client = Client()
        client.force_login(user)
        return client

    return make


@pytest.fixture
def api(client_of, user):
    return client_of(user)


@pytest.fixture
def administrator(make_user):
    return make_user("administrator", "scheduler.administer")


@pytest.fixture
def server(transactional_db):
    server = Server()
    yield server
    server.stop()
