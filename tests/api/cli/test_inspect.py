"""The page of `polykern inspect`, in a browser, and the same in a notebook."""

import html
import re
from pathlib import Path

import pytest
from jupyter_client.manager import start_new_kernel
from playwright.sync_api import expect, sync_playwright

from tests.support.toolchains import TOOLCHAINS

HOSTILE = "</script><b id=injected>&amp; {{ 1 + 1 }}"
KERNELS = f'''
import polykern as pk
from helpers import clamp

def unrelated():
    pass

@pk.kernel
def limit(a: pk.Array1D[pk.float64], top: float):
    """{HOSTILE}"""
    i = pk.global_id()
    a[i] = clamp(a[i], top)  # {HOSTILE}
'''


@pytest.fixture
def saved(polykern):
    Path("kernels.py").write_text(KERNELS)
    Path("helpers.py").write_text("def clamp(v, top):\n    return top if v > top else v\n")
    polykern("inspect kernels.py -o page.html")
    return Path("page.html").absolute()


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
        yield playwright.chromium.launch(executable_path=TOOLCHAINS["chromium"], args=quiet)


@pytest.fixture
def page(browser, saved):
    context = browser.new_context(permissions=["clipboard-read", "clipboard-write"])
    page, problems = context.new_page(), []
    page.on("pageerror", problems.append)
    page.on("request", lambda request: request.url == saved.as_uri() or problems.append(request))
    page.goto(saved.as_uri())
    yield page
    context.close()
    assert not problems


def code(page, title):
    return page.get_by_role("region", name=f"{title} source")


def marked(page, title):
    return [text.strip() for text in code(page, title).locator(".marked").all_text_contents()]


@pytest.mark.needs("chromium")
def test_pointing_marks_the_other_side(page):
    code(page, "Python").get_by_text("pk.global_id()").hover()
    assert marked(page, "CUDA") == ["const int i = blockIdx.x * blockDim.x + threadIdx.x;"]
    code(page, "CUDA").get_by_text("return v > top").or_(page.get_by_text("? top")).first.hover()
    assert marked(page, "Python") == ["return top if v > top else v"]
    page.get_by_role("tab", name="Normalised").click()
    assert marked(page, "Normalised") == ["return top if v > top else v"]
    assert "unrelated" not in page.content()


@pytest.mark.needs("chromium")
def test_by_keyboard(page):
    for key in ("Tab", "Tab", *["ArrowDown"] * 4, "Tab", *["ArrowRight"] * 4):
        page.keyboard.press(key)
    expect(page.get_by_role("tab", name="OpenCL")).to_be_focused()
    assert marked(page, "OpenCL") == ["const int i = get_global_id(0);"]
    page.keyboard.press("ArrowLeft")
    expect(page.get_by_role("tabpanel")).to_contain_text("Metal has no float64")


@pytest.mark.needs("chromium")
def test_text_stays_text_and_copies_exactly(page, polykern):
    assert page.locator("#injected").count() == 0
    expect(code(page, "Python")).to_contain_text(f"# {HOSTILE}")
    page.get_by_role("tabpanel").get_by_role("button", name="Copy").click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    copied = page.evaluate("navigator.clipboard.readText()")
    assert copied == polykern("emit kernels.py -t cuda").stdout


@pytest.mark.needs("chromium")
def test_a_narrow_window_has_both_sides_in_sight(page):
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    above, below = (code(page, title).bounding_box() for title in ("Python", "CUDA"))
    assert above["y"] + above["height"] < below["y"] < below["y"] + below["height"] <= 700
    assert min(above["height"], below["height"]) > 100


@pytest.mark.needs("nvrtc", "hiprtc")
def test_the_compilers_figures(saved):
    text = saved.read_text()
    assert len(re.findall(r"registers <b>\d+</b>", text)) == 2
    assert text.count("local <b>0 bytes</b>") == 2
    assert len(re.findall(r"occupancy <b>\d+%</b>", text)) == 2


def test_only_its_own_page_is_replaced(saved, polykern):
    polykern("inspect kernels.py -o page.html")
    assert "did not write it" in polykern("inspect kernels.py -o kernels.py", 1).stderr
    assert Path("kernels.py").read_text() == KERNELS


def test_in_a_notebook_with_a_helper_that_changes():
    manager, client = start_new_kernel(kernel_name="python3")

    def cell(text):
        shown = {}
        reply = client.execute_interactive(
            text, timeout=120, output_hook=lambda m: shown.update(m["content"].get("data", {}))
        )
        assert reply["content"]["status"] == "ok", reply["content"]
        page = html.unescape(shown.get("text/html", ""))
        return shown.get("text/plain"), html.unescape(
            re.sub("<[^>]*>", "", page.partition('="<')[2])
        )

    try:
        cell("import numpy as np, polykern as pk\na = np.ones(1, np.float32)")
        cell("def change(v):\n    return v + 1")
        _, page = cell("@pk.kernel\ndef step(a):\n    a[0] = change(a[0])\nstep")
        assert "a[0] = change(a[0])" in page and "needs a value or a type for `a`" in page
        _, page = cell("step(a, ndrange=1)\nstep")
        assert "return v + 1\n" in page and "return v + 1.0f;" in page and "[[buffer(0)]]" in page
        cell("def change(v):\n    return v * 5")
        assert cell("step(a, ndrange=1)\nfloat(a[0])")[0] == "10.0"
        for shown in ("step", "step.source('cuda', a)"):
            plain, page = cell(shown)
            assert "return v * 5\n" in page and "return v * 5.0f;" in page and "v + 1" not in page
        assert plain.startswith("// step(a: float32[:])") and "\n" in plain
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
