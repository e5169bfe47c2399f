"""The manual's examples run, its links resolve, and what it quotes is what the program says."""

import importlib
import json
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image
from support import ROOT
from support.systems import WINDOWS
from support.tutorial import bring_a_download, misquoted

MANUAL = sorted(ROOT.glob("docs/*.md"))
PAGES = [*sorted(ROOT.glob("*.md")), ROOT / "sample_data/README.md", *MANUAL]
TUTORIAL = ROOT / "docs/tutorial.md"
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def text_of(page):
    return page.read_text(encoding="utf-8")


def blocks(page, *languages):
    return [block for block in FENCE.findall(text_of(page)) if block[0] in languages]


def name_of(page):
    return page.relative_to(ROOT).as_posix()


@pytest.fixture(autouse=True)
def _with_the_program_on_the_path(monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)


def bash(script):
    if WINDOWS:
        pytest.skip("Windows has no bash, for which this example is written")
    done = subprocess.run(["bash", "-ec", script], capture_output=True, text=True)
    assert done.returncode == 0, f"{script}\n{done.stderr}"
    return done.stdout


@pytest.fixture
def shell(cli):
    """Runs a block, a command a line, among the files of a fresh checkout. Returns its stdout."""
    for folder in ("sample_data", "configs"):
        shutil.copytree(ROOT / folder, folder)

    def run_line(line):
        # Plain rsclust lines run in this process, which saves a start-up for each.
        if re.fullmatch(r"rsclust [^|<>$;&#]+", line):
            return cli.ok(*shlex.split(line)[1:]).stdout
        return bash(line)

    return lambda block: "".join(map(run_line, block.replace("\\\n", "").splitlines()))


@pytest.mark.parametrize(
    "page", [p for p in PAGES if blocks(p, "sh", "python") and p != TUTORIAL], ids=name_of
)
def test_examples_run(page, shell):
    names = {}
    for language, block in blocks(page, "sh", "python"):
        if language == "sh":
            shell(block)
        else:
            exec(compile(block, name_of(page), "exec"), names)


@pytest.fixture
def pictures(monkeypatch):
    """The script that draws the manual's pictures."""
    monkeypatch.syspath_prepend(ROOT / "docs/images")
    return importlib.import_module("make_pictures")


def follow(steps, shell):
    """Runs each block of commands, and holds it to the output that the page quotes next."""
    printed = None
    for language, block in FENCE.findall(steps):
        if language == "sh":
            printed = shell(block)
            yield block
        elif printed is not None:
            assert misquoted(block, printed) is None, printed


def test_the_tutorial_prints_what_it_quotes_and_its_pictures_can_be_drawn(
    shell, pictures, monkeypatch
):
    on_the_sample, _ = text_of(TUTORIAL).split("\n## The same steps")
    assert list(follow(on_the_sample, shell))

    monkeypatch.setattr(pictures, "run", shell)
    for name, draw in pictures.PICTURES.items():
        if draw not in pictures.SCREENSHOTS:
            with Image.open(ROOT / "docs/images" / name) as shown:
                assert draw().size == shown.size, name


def test_the_tutorial_maps_and_assesses_an_imitation_of_a_download(shell):
    bring_a_download()
    _, on_a_download = text_of(TUTORIAL).split("\n## The same steps")
    for block in follow(on_a_download, shell):
        for option, points in {"--suggest ": "first.suggested", " sample ": "points"}.items():
            if option in block:
                shell(f"python sample_data/fill_in_points.py maps/{points}.gpkg")

    figures = json.loads(shell("rsclust assess maps/final.tif --reference maps/points.gpkg --json"))
    assert figures["overall_accuracy"] > 0.85
    assert all(
        Path("maps", name).is_file() for name in ("final.gpkg", "hectares.csv", "accuracy.html")
    )


def test_every_picture_is_small_and_shown_and_made_by_the_script(pictures):
    folder = ROOT / "docs/images"
    shown = {
        (page.parent / path).resolve()
        for page in PAGES
        for path in re.findall(r"!\[[^]]*\]\(([^)]*)\)", text_of(page))
    }
    stored = {path for path in folder.glob("*.*") if path.suffix != ".py"}
    assert shown == stored == {folder / name for name in pictures.PICTURES}
    assert max(path.stat().st_size for path in stored) < 110_000


def test_the_demo_writes_the_page_that_the_readme_names(shell):
    _, (command,) = runpy.run_path(str(ROOT / "tasks.py"))["TASKS"]["demo"]
    shell(command)
    assert Path(re.search(r"tasks.py demo .* open (\S+)", text_of(ROOT / "README.md"))[1]).is_file()


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", text_of(page)), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links(page):
    """The file and the anchor of each relative link."""
    for link in re.findall(r"\]\(([^):\s]+)\)", FENCE.sub("", text_of(page))):
        path, _, anchor = link.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_resolve(page):
    for target, anchor in links(page):
        assert target.exists()
        assert not anchor or anchor in anchors(target), target


def test_the_readme_lists_every_page():
    assert {page.resolve() for page in MANUAL} <= {path for path, _ in links(ROOT / "README.md")}


def test_the_command_reference_is_current():
    script = runpy.run_path(str(ROOT / "docs/make_commands.py"))
    assert text_of(script["PAGE"]) == script["page"](), "run python docs/make_commands.py"


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("rsclust fuz", ["fuzzy-kmeans"]),
        ("rsclust kmeans scene.tif --cont", ["--context"]),
        ("rsclust wishart T3 --method h-", ["h-alpha", "h-a-alpha"]),
    ],
)
def test_bash_completes_after_the_documented_line(typed, offered):
    if tuple(map(int, bash("echo ${BASH_VERSINFO[@]:0:2}").split())) < (4, 4):
        pytest.skip("completion needs Bash 4.4")
    setup = re.search(r"`(eval [^`]*bash_source[^`]*)`", text_of(ROOT / "docs/commands.md"))[1]
    press_tab = (
        f"COMP_WORDS=({typed}); COMP_CWORD={typed.count(' ')}; _rsclust_completion rsclust; "
        'echo "${COMPREPLY[@]}"'
    )
    assert bash(f"{setup}; {press_tab}").split() == offered
