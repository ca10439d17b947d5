"""The manual's examples and the programs in examples/ run as they are written."""

import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import pytest

import tutelage

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
BLOCK = re.compile(r"^```(python|console|yaml)\n(.*?)^```", re.MULTILINE | re.DOTALL)
"""A block that starts Ray must not run here, outside a network namespace. It opts out with a second
word after its language, as in ```console ray."""
# Other tests use these.
ELSEWHERE = ("coil.py", "control_loop.py", "controllers.py", "forks.py", "pusht.py", "tune.py")
PROGRAMS = sorted(set(ROOT.glob("examples/*.py")) - {ROOT / "examples" / n for n in ELSEWHERE})
LOGS = {"cql_from_a_source.py": "enormous.zip", "awac.py": "pendulum_medium_sac_50eps.zip"}


@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(p.read_text())], ids=lambda p: p.name
)
def test_a_page_runs_from_top_to_bottom(page, cli, here, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)  # So that a block which forgets fails instead.
    shutil.copytree(ROOT / "examples", here / "examples")
    names = {"__name__": "__main__"}
    for language, code in BLOCK.findall(page.read_text()):
        if language == "python":
            exec(code, names)
        elif language == "yaml":
            (here / "config.yaml").write_text(code)
            if not code.startswith("behaviors:"):  # A trainer file names no environment.
                assert cli("train", "config.yaml", "--steps", 10).status == 0
        else:
            for line in re.findall(r"^\$ tutelage (.*)", code, re.MULTILINE):
                result = cli(*shlex.split(line))
                assert result.status == 0, result.err


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda path: path.name)
def test_an_example_runs_and_its_own_checks_hold(program, here, monkeypatch, request):
    if program.name in LOGS:
        log = request.getfixturevalue("samples") / "rllib_json" / LOGS[program.name]
        monkeypatch.setattr("sys.argv", [program.name, str(log)])
    monkeypatch.syspath_prepend(program.parent)
    monkeypatch.setitem(sys.modules, "ray", None)
    assert isinstance(runpy.run_path(str(program), run_name="__main__")["run"], tutelage.Run)


@pytest.mark.parametrize("name", ["awac.py", "self_supervised.py"])
def test_an_example_of_a_part_is_short_and_imports_only_public_names(name):
    text = (ROOT / "examples" / name).read_text()
    assert len(text.splitlines()) < 80
    assert set(re.findall(r"(?:from|import) (tutelage\S*)", text)) <= {
        "tutelage",
        "tutelage.learning",
    }


def test_every_helper_for_learners_is_on_their_page():
    page = (ROOT / "docs" / "guides" / "research.md").read_text()
    assert [
        name for name in tutelage.learning.__all__ if not re.search(rf"[`.]{name}[`(]", page)
    ] == []


def test_every_public_name_exists_and_is_in_the_reference():
    reference = (ROOT / "docs" / "reference" / "python.md").read_text()
    for name in tutelage.__all__:
        assert getattr(tutelage, name).__doc__
        assert f"`{name}`" in reference


def anchors(page):
    """As GitHub makes them from headings."""
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    plain = (re.sub(r"\]\(.*?\)", "", heading).lower() for heading in headings)
    return {re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in plain}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda path: path.name)
def test_links_lead_somewhere(page):
    def leads_somewhere(file, anchor):
        target = page.parent / file if file else page
        return target.exists() and (not anchor or anchor in anchors(target))

    links = re.findall(r"\]\(([^)#:\s]*)(?:#([^)]*))?\)", page.read_text())
    assert [link for link in links if not leads_somewhere(*link)] == []
