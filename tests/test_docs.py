import re
from pathlib import Path

import pytest

from scheduler import registry
from scheduler.agent import toolbox
from scheduler.conf import SchedulerSettings
from scheduler.signals import event_recorded
from watchers.providers.registry import providers

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.fixture
def unchanged_registries(monkeypatch):
    registries = [registry.task_types, registry.declarations, toolbox.registered, providers]
    before = [dict(each) for each in registries]
    monkeypatch.setattr(event_recorded, "receivers", list(event_recorded.receivers))
    yield
    for each, contents in zip(registries, before, strict=True):
        each.clear()
        each.update(contents)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_the_examples_run(page, user, unchanged_registries):
    namespace = {"__name__": f"docs.{page.stem}", "user": user}
    for example in examples(page):
        exec(compile(example, str(page), "exec"), namespace)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_every_setting_is_on_the_settings_page():
    text = (ROOT / "docs" / "settings.md").read_text()
    assert [name for name in SchedulerSettings.model_fields if f"`{name}`" not in text] == []
