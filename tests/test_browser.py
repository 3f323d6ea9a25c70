"""The docs site and the explorer in a real browser that can reach nothing but this machine."""

import functools
import http.server
import shutil
import threading
from pathlib import Path

import nbformat
import pytest
from mkdocs.commands.build import build
from mkdocs.config import load_config
from playwright.sync_api import expect, sync_playwright

ROOT = Path(__file__).parents[1]


@pytest.fixture
def page(chromium):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": 1500, "height": 1100})
        page.outside = []
        page.route(
            lambda url: "//127.0.0.1" not in url, lambda to: (page.outside.append(to.request.url), to.abort())
        )
        yield page
        browser.close()


@pytest.fixture
def site(tmp_path, chromium):
    """The address of a site that has the real settings and the tutorials."""
    shutil.copytree(ROOT / "docs/tutorials", tmp_path / "docs/tutorials")
    config = load_config(
        str(ROOT / "mkdocs.yml"), docs_dir=str(tmp_path / "docs"), site_dir=str(tmp_path / "site")
    )
    config.nav = None
    config.plugins["mkdocs-jupyter"].config["cache"] = False
    build(config)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "site")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_the_tutorials_draw_every_plot_with_no_network(page, site):
    for file in sorted(ROOT.glob("docs/tutorials/*.ipynb")):
        outputs = [out for cell in nbformat.read(file, 4).cells for out in cell.get("outputs", ())]
        n_plots = sum("application/vnd.plotly.v1+json" in out.get("data", ()) for out in outputs)
        page.goto(f"{site}/tutorials/{file.stem}/")
        expect(page.locator(".js-plotly-plot:has(.cartesianlayer .subplot)")).to_have_count(n_plots)
        expect(page.locator("[data-title^='Share']")).to_have_count(0)
        notebook = page.get_by_text("Download this notebook").evaluate("link => link.href")
        assert page.request.get(notebook).body() == file.read_bytes()
    page.get_by_title("Switch to the dark theme").click()
    expect(page.locator("body")).to_have_attribute("data-md-color-scheme", "slate")
    assert page.outside == []
