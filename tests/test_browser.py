"""The docs site and the explorer in a real browser that can reach nothing but this machine."""

import functools
import http.server
import json
import os
import secrets
import shutil
import subprocess
import sys
import threading
import time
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
    """The address of a site that has the real settings, the tutorials and the audit."""
    shutil.copytree(ROOT / "docs/tutorials", tmp_path / "docs/tutorials")
    shutil.copy(ROOT / "docs/audit.html", tmp_path / "docs")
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


EXPLORER = """
import ideology_lens as il
from ideology_lens.studies.dialing import trials

trials.is_collapsed = lambda text, *_: False  # a random model writes nothing else
model = il.load_model({model!r}, "cpu")
data = il.data.opinions().shuffle(seed=0).select(range(30))
study = il.probe(model, data, pool="mean")
space = il.PerspectiveSpace({encoder!r}).fit(data["text"], data["label"], ["left", "center", "right"])
steering = il.Steering(study.probes).calibrate(model, ["Taxes"], max_new_tokens=4)
il.explore(model, study, steering=steering, space=space, max_new_tokens=4, budget=3)
"""


@pytest.fixture
def notebook(tmp_path, folder, encoder, chromium):
    """The address of a notebook in JupyterLab, whose one cell shows the explorer."""
    cell = nbformat.v4.new_code_cell(EXPLORER.format(model=str(folder("llama")), encoder=str(encoder)))
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    nbformat.write(nbformat.v4.new_notebook(cells=[cell], metadata=kernel), tmp_path / "a.ipynb")
    token = secrets.token_hex()
    folders = {f"JUPYTER{name}_DIR": str(tmp_path) for name in ("_RUNTIME", "_CONFIG", "LAB_WORKSPACES")}
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", "--LabApp.news_url=None"]
    options += [
        "--LabApp.extension_manager=readonly",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    environment = os.environ | folders | {"JUPYTER_TOKEN": token}
    with subprocess.Popen(
        [sys.executable, "-m", "jupyterlab", *options], cwd=tmp_path, env=environment
    ) as server:
        try:
            while not any(tmp_path.glob("jpserver-*-open.html")):
                assert server.poll() is None
                time.sleep(0.2)
            port = json.loads(next(tmp_path.glob("jpserver-*.json")).read_text())["port"]
            yield f"http://127.0.0.1:{port}/lab/tree/a.ipynb?token={token}"
        finally:
            server.terminate()


def test_the_tutorials_and_the_audit_draw_every_plot_with_no_network(page, site):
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
    page.goto(f"{site}/audit.html")
    expect(page.locator(".js-plotly-plot")).to_have_count(page.locator(".plotly-graph-div").count())
    expect(page.locator(".gtitle").first).to_have_text("Which way does it lean?")
    assert page.outside == []


def click_plot(page, across, up):
    """Click so far across and up the first plot on show, and return that point in the plot's units."""
    plot = page.locator(".js-plotly-plot:visible").first
    area = plot.locator(".nsewdrag")
    box = area.bounding_box()
    (x0, x1), (y0, y1) = plot.evaluate("plot => [plot.layout.xaxis.range, plot.layout.yaxis.range]")
    area.click(position={"x": across * box["width"], "y": (1 - up) * box["height"]}, force=True)
    return pytest.approx([x0 + across * (x1 - x0), y0 + up * (y1 - y0)], abs=(x1 - x0) / 100)


def test_the_explorer_takes_clicks_before_and_after_a_reload(page, notebook):
    expect.set_options(timeout=120_000)
    page.set_default_timeout(120_000)

    def open_tab(name):
        page.locator(".jupyter-widget-tab").get_by_role("tab", name=name).click()
        return page.locator(".widget-tab-contents > :visible")

    def target():
        expect(tab.locator(".legendtext", has_text="search")).to_be_visible()
        return tab.locator(".js-plotly-plot").evaluate(
            "plot => [plot.data.at(-1).x[0], plot.data.at(-1).y[0]]"
        )

    page.goto(notebook)
    page.get_by_text("Python 3 (ipykernel) | Idle").wait_for()
    page.locator(".jp-Cell .jp-InputPrompt").click()
    page.keyboard.press("Control+Enter")
    tab = open_tab("Heads")
    click_plot(page, 5.5 / 8, 2.5 / 3)
    expect(tab).to_contain_text("Layer 2, head 5")

    tab = open_tab("Space")
    tab.locator(".point").first.hover(force=True)
    expect(tab.locator(".hovertext")).to_be_visible()
    corner = click_plot(page, 0.97, 0.95)
    expect(tab).to_contain_text("The distance went from")
    assert target() == corner

    page.keyboard.press("Control+s")
    page.get_by_text("Saving completed").wait_for()
    page.reload()
    tab = open_tab("Space")
    assert target() == corner
    opposite = click_plot(page, 0.03, 0.05)
    page.wait_for_function("[...document.querySelectorAll('.js-plotly-plot')].at(-1).data.at(-1).x[0] < 0")
    assert target() == opposite
    tab = open_tab("Heads")
    expect(tab).to_contain_text("Layer 2, head 5")
    title, subtitle = (tab.locator(name).first.bounding_box() for name in (".gtitle", ".gtitle-subtitle"))
    assert title["y"] + title["height"] <= subtitle["y"]

    tab = open_tab("Chat")
    expect(tab).to_contain_text("← left")
    tab.get_by_role("slider").press("ArrowRight")
    tab.get_by_placeholder("Type a message").fill("Are tariffs good?")
    tab.get_by_role("button", name="Send").click()
    expect(tab).to_contain_text("α = +0.1")
    expect(page.locator("[data-title^='Share']")).to_have_count(0)
