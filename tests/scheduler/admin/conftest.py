import pytest
from django.test import Client


@pytest.fixture
def user(make_user):
    return make_user("owner", is_staff=True)


@pytest.fixture
def other_user(make_user):
    return make_user("other", is_staff=True)


@pytest.fixture
def administrator(make_user):
    return make_user("operator", "scheduler.administer", is_staff=True)


@pytest.fixture
def client_of():
    def sign_in(user):
        client = Client()
        client.force_login(user)
        return client

    return sign_in


@pytest.fixture
def client(client_of, user):
    return client_of(user)
