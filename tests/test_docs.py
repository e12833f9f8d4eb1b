import inspect
import re
from operator import attrgetter
from pathlib import Path

import pytest

import whyfor as wf

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)


def text(page):
    return page.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "page", [p for p in PAGES if EXAMPLE.search(text(p))], ids=lambda p: p.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for example in EXAMPLE.findall(text(page)):
        exec(compile(example, page.name, "exec"), namespace)


def test_links_lead_somewhere():
    links = [
        (p, link) for p in PAGES for link in re.findall(r"\]\(([\w./-]+)(?:#[\w-]+)?\)", text(p))
    ]
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []


def test_the_reference_gives_every_public_call_as_it_is():
    page = text(ROOT / "docs" / "reference.md")
    listed = dict(re.findall(r"^wf\.([\w.]+)(\(.*?\))$", page, re.DOTALL | re.MULTILINE))
    for name, arguments in listed.items():
        bare = [
            one.replace(annotation=one.empty)
            for one in inspect.signature(attrgetter(name)(wf)).parameters.values()
        ]
        assert " ".join(arguments.split()) == str(inspect.Signature(bare)), name
    assert [name for name in wf.__all__ if name not in listed and f"`{name}`" not in page] == []
