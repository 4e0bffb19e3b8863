"""The manual's code runs, its commands exist, and its links lead somewhere."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from typer.main import get_command

from settlement import Ledger
from settlement.cli.main import app
from tests.support.cli import COMMAND, in_process
from tests.support.helpers import eventually

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
TUTORIAL = ROOT / "docs/tutorial.md"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.M)


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.M)


def anchors(page):
    """As GitHub makes them of the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@each([page for page in PAGES if blocks(page, "python") and page != TUTORIAL])
def test_the_code_of_a_page_runs(page, tmp_path):
    (tmp_path / "page.py").write_text("\n".join(blocks(page, "python")))
    done = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@each(PAGES)
def test_the_links_of_a_page_lead_somewhere(page):
    def is_there(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors(target))

    links = re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page))
    assert [link for link in links if not is_there(link)] == []


def test_the_readme_leads_to_every_page():
    linked = {ROOT / path for path in re.findall(r"\]\(([^)#]+)", prose(PAGES[0]))}
    assert [page for page in PAGES[1:] if page not in linked] == []


def test_each_command_and_option_that_the_manual_shows_exists():
    commands = get_command(app).commands
    text = "\n".join(page.read_text() for page in PAGES)
    shown = re.findall(r"(?:^|[`(]|[$&] )settlement ([a-z-]+)([^`&\n]*)", text, re.M)
    assert shown
    for name, rest in shown:
        if name != "--help":
            known = {option for parameter in commands[name].params for option in parameter.opts}
            assert set(re.findall(r"--[a-z-]+", rest)) <= known, f"{name}{rest}"


def test_the_script_of_the_troubleshooting_page_runs(tmp_path):
    script = blocks(ROOT / "docs/troubleshooting.md", "sh")[-1]
    start = f'export SETTLEMENT_DB=agents.db; settlement() {{ {shlex.join(COMMAND)} "$@"; }}\n'
    done = subprocess.run(["bash", "-ec", start + script], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0 and b'"pages"' in done.stdout, done.stderr


def test_the_tutorials_team_is_killed_and_finishes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for code in blocks(TUTORIAL, "python"):
        Path(code.splitlines()[0].removeprefix("# ")).write_text(code)
    *_, looking, finishing = (block.splitlines() for block in blocks(TUTORIAL, "console"))
    program = [sys.executable, *finishing[0].removeprefix("$ python").split()]

    def run():
        return subprocess.check_output(program, text=True).splitlines()

    with subprocess.Popen(program, stdout=subprocess.PIPE, text=True) as doomed:
        try:
            assert "lead has 2 of 3\n" in iter(doomed.stdout)
            with Ledger("team.db") as ledger:
                eventually(lambda: ledger.agent(program[-1]).status().turn is None)
        finally:
            doomed.kill()

    assert "fetch_price" in in_process(*looking[0].split()[2:]).out
    assert run() == finishing[1:]
    assert run() == finishing[-1:]
