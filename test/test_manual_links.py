"""The manual's links lead somewhere, and its reference names what the code has."""

import re
from pathlib import Path
from typing import get_args

import pytest
from pydantic import BaseModel
from typer.main import get_command

import vla_ros
from vla_ros import names
from vla_ros.cli import app
from vla_ros.config import Config
from vla_ros.launching.replay import PAUSE, RESUME
from vla_ros.messages.status import offset_topic

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
SOURCES = ("vla_ros", "config", "launch", "benchmarks", "examples", "test")
ROS_NAMES = {PAUSE, RESUME, f"/{offset_topic('second_force')}"} | {
    f"/{value}"
    for key, value in vars(names).items()
    if key.isupper() and value.startswith("vla/") and "/internal/" not in value
}


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.S)


def leads_somewhere(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    if not anchor or not target.exists():
        return target.exists()
    headings = re.findall(r"^#+ (.+)", prose(target), re.M)
    return anchor in {re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings}


def named_in(page):
    """Return every word that a reference page sets as code."""
    spans = re.findall(r"`([^`]+)`", prose(ROOT / "docs" / "reference" / f"{page}.md"))
    return set(re.findall(r"[\w/]+", " ".join(spans)))


def keys_of(annotation):
    if isinstance(annotation, type) and not get_args(annotation):
        fields = annotation.model_fields if issubclass(annotation, BaseModel) else {}
        return set(fields).union(*(keys_of(field.annotation) for field in fields.values()))
    return set().union(*map(keys_of, get_args(annotation)))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_relative_links_and_anchors_resolve(page):
    links = re.findall(r"\]\((?!https://)([^)]+)\)", prose(page))
    assert [link for link in links if not leads_somewhere(link, page)] == []


def test_the_pages_that_code_and_configs_point_to_exist():
    files = [
        file
        for folder in SOURCES
        for file in (ROOT / folder).rglob("*")
        if file.suffix in (".py", ".yaml", ".html", ".xml") and "kept" not in file.parts
    ]
    pointers = {
        (str(file), link)
        for file in files
        for link in re.findall(r"docs/[\w/-]+\.md(?:#[\w-]+)?", file.read_text())
    }
    assert pointers
    assert [each for each in pointers if not leads_somewhere(each[1], PAGES[0])] == []


def test_the_reference_has_every_key_topic_verb_and_export():
    assert keys_of(Config) - named_in("config") == set()
    assert keys_of(vla_ros.Contract) - named_in("formats") == set()
    assert ROS_NAMES - named_in("topics") == set()
    assert set(get_command(app).commands) - named_in("command-line") == set()
    assert set(vla_ros.__all__) - named_in("python") == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_topics_and_services_that_a_page_names_exist(page):
    found = set(re.findall(r"/vla/(?!internal/|eval/)[\w/]+", page.read_text()))
    assert found - ROS_NAMES == set()
