"""The manual builds as a site that holds every page, needs no network, and can be searched."""

import functools
import re
import shutil
import subprocess
import sys
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import markdown
import yaml
from support import ROOT
from support.browser import chromium

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), ROOT / "sample_data/README.md"]


def build(root, site):
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", site]
    return subprocess.run(command, cwd=root, capture_output=True, text=True)


def test_every_page_is_in_the_navigation():
    sections = yaml.safe_load((ROOT / "mkdocs.yml").read_text(encoding="utf-8"))["nav"]
    listed = re.findall(r"[\w/-]+\.md", str(sections))
    assert sorted(listed) == sorted(page.relative_to(ROOT).as_posix() for page in PAGES)


def test_no_table_or_list_runs_into_a_paragraph():
    for page in PAGES:
        html = markdown.markdown(page.read_text("utf-8"), extensions=["fenced_code", "tables"])
        for paragraph in re.findall(r"<p>(.*?)</p>", html, re.DOTALL):
            assert not re.search(r"^[|-] ", paragraph, re.MULTILINE), page.name


def test_a_broken_anchor_fails_the_build(tmp_path):
    (tmp_path / "docs").mkdir()
    shutil.copy(ROOT / "docs/site_hooks.py", tmp_path / "docs")
    settings = (ROOT / "mkdocs.yml").read_text(encoding="utf-8").partition("\nnav:")[0]
    (tmp_path / "mkdocs.yml").write_text(settings)
    (tmp_path / "README.md").write_text("# Home\n")
    (tmp_path / "docs/page.md").write_text("[Right](../README.md#home), [wrong](../README.md#away)")
    done = build(tmp_path, tmp_path / "site")
    assert done.returncode and "#away" in done.stderr and "#home" not in done.stderr


def test_a_reader_finds_an_option_by_search_without_the_network(tmp_path):
    done = build(ROOT, tmp_path / "site")
    assert done.returncode == 0, done.stderr
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path / "site")
    with chromium() as browser, ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        home, outside = f"http://127.0.0.1:{server.server_port}/", []
        page = browser.new_page(viewport={"width": 1280, "height": 900})
        page.route(
            lambda url: not url.startswith(home),
            lambda route: (outside.append(route.request.url), route.abort()),
        )
        try:
            page.goto(home + "docs/commands.html")
            assert "fish_source rsclust | source" in page.inner_text("[role=main]")
            page.get_by_placeholder("Search docs").fill("--mask-snow")
            page.keyboard.press("Enter")
            page.locator("#mkdocs-search-results a[href$='commands.html#input-options']").click()
            page.wait_for_url("**/commands.html#input-options")
        finally:
            server.shutdown()
    assert not outside
