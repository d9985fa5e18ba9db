"""The page of a profile, in headless Chromium."""

import json
import os
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from pypto_mlir.runtime.profiling.page import notebook_html, page_text
from pypto_mlir.runtime.profiling.results import Advice, Arrow, Excerpt, Line
from support.kernels import kernel
from support.profiles import mapping, matrices, profiled

BROWSERS = "chromium", "chromium-browser", "google-chrome"
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
HOSTILE = "</script><!--<script>alert(1)</script><img src=x>\"'&amp;行\u2028$&${x}{0}%s"
COPY = "x = vf.load_align(src, at)\nvf.store_align(dst + at, x, every)"
LOAD = "pl.load(src, x"
PIXELS = """(canvas, name) => {
    const pen = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d"), found = [];
    pen.drawImage(canvas, 0, 0);
    const colour = parseInt(getComputedStyle(canvas).getPropertyValue(`--${name}`).slice(1), 16);
    const { data } = pen.getImageData(0, 0, canvas.width, canvas.height);
    for (let k = 0; k < data.length; k += 4) {
        const [x, y] = [k / 4 % canvas.width, Math.floor(k / 4 / canvas.width)];
        const own = data[k] << 16 | data[k + 1] << 8 | data[k + 2];
        if (own === colour && data[k + 3] === 255 && x > 140) found.push([x, y]);
    }
    return JSON.stringify(found);
}"""


@pytest.fixture(scope="module")
def browser():
    if not (program := next(filter(None, map(shutil.which, BROWSERS)), None)):
        (pytest.fail if os.environ.get("REQUIRE_CHROMIUM") else pytest.skip)("no Chromium on PATH")
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=["--disable-gpu", *OFFLINE])


@pytest.fixture
def visit(browser, tmp_path):
    """Opens some HTML, which may not log, raise, open a dialog or request anything."""
    file, faults, pages = tmp_path / "profile.html", [], []

    def visit(text, width=1400, **options):
        file.write_bytes(text.encode())
        pages.append(page := browser.new_page(viewport={"width": width, "height": 900}, **options))
        page.on("request", lambda request: request.url == file.as_uri() or faults.append(request))
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda fault: faults.append(fault))
        page.goto(file.as_uri())
        return page

    yield visit
    for page in pages:
        page.close()
    assert faults == []


@pytest.fixture(scope="module")
def launch():
    return profiled(mapping(COPY, ids=((0,), (1,))), 2, *matrices(64, 512))


def pixels(page, colour):
    """The points of the plot that have one of the theme's colours, from the top down."""
    return json.loads(page.locator("canvas:visible").evaluate(PIXELS, colour))


def point_at(page, pipe):
    """Moves the mouse into the first op of a pipe."""
    (canvas := page.locator("canvas:visible")).scroll_into_view_if_needed()
    x, y = pixels(page, pipe)[0]
    canvas.hover(position={"x": x + 3, "y": y + 5})


def window(page):
    """The first and the last cycle in sight."""
    text = page.locator("output:visible").inner_text().replace(",", "")
    return [int(number) for number in re.findall(r"\d+", text)[:2]]


def row(page, code):
    return page.locator(".source tr", has_text=re.compile(re.escape(code)))


def panel(page, title):
    return page.locator(".panel", has=page.locator("h3", has_text=title))


def with_timeline(launch, **changes):
    return replace(launch, timeline=launch.timeline._replace(**changes))


def test_all_but_the_timeline_reads_without_scripts(visit, launch):
    page = visit(page_text([launch]), java_script_enabled=False)
    expect(page.locator("header")).to_contain_text("Nothing here was measured on a device")
    expect(page.locator(".time")).to_have_text(f"{launch.estimated_us:.2f} µs")
    expect(panel(page, "Time on the 950PR")).to_contain_text(launch.estimate.bound)
    expect(panel(page, "Advice")).to_contain_text(launch.advice[0].message)
    expect(panel(page, "Stalls")).to_contain_text("mutex 0")
    expect(panel(page, "Bytes by path")).to_contain_text("131,072")
    expect(panel(page, "By core")).to_contain_text("each of vector cores 0 to 1")
    expect(row(page, LOAD).locator(".exact")).to_have_text(["8", "128 KiB", ""])
    expect(row(page, "vf.load_align").locator(".exact")).to_have_text(["512", "", "512"])
    (cost,) = (cost for cost in launch.estimate.costs if LOAD in cost.line.text)
    estimates = [f"{cost.critical / launch.estimate.cycles:.0%}", "MTE2", f"{cost.cycles:,.0f}"]
    expect(row(page, LOAD).locator(".estimated")).to_have_text(estimates)
    expect(page.locator(".unscripted")).to_be_visible()
    expect(page.locator(".panel.exact h3 .badge")).to_have_text(["= exact"] * 6)
    expect(page.locator(".panel:not(.exact) h3 .badge")).to_have_text(["≈ estimated"] * 6)


@pytest.mark.parametrize(("width", "theme"), [(1400, "light"), (700, "dark")])
def test_the_canvas_has_the_ops(visit, launch, width, theme):
    page = visit(page_text([launch]), width, color_scheme=theme)
    loads, calls, stores, critical = (pixels(page, name) for name in ("MTE2", "V", "MTE3", "ink"))
    assert loads[0][0] < calls[0][0] < stores[0][0]
    assert loads[0][1] < calls[0][1] < stores[0][1]
    assert len(critical) > width
    overflows = "all => all.filter(each => each.scrollWidth > each.clientWidth).length"
    assert page.locator("html, .scrolls").evaluate_all(overflows) == 0
    ink = page.locator("body").evaluate("body => getComputedStyle(body).color")
    assert (int(re.search(r"\d+", ink)[0]) > 128) == (theme == "dark")


def test_zoom_and_pan(visit, launch):
    page, end = visit(page_text([launch])), round(launch.estimate.cycles)
    assert window(page) == pytest.approx([0, end], abs=1)
    before = pixels(page, "MTE2")
    page.locator("canvas").press("+")
    assert window(page) == pytest.approx([end / 4, end * 3 / 4], abs=1)
    assert pixels(page, "MTE2") != before
    page.keyboard.press("ArrowRight")
    assert window(page)[0] == pytest.approx(end * 0.35, abs=1)
    page.locator("canvas").hover(position={"x": 200, "y": 10})
    page.mouse.down()
    page.mouse.move(1399, 0)
    page.mouse.up()
    assert window(page) == pytest.approx([0, end / 2], abs=1)
    page.get_by_label("Show all").click()
    assert pixels(page, "MTE2") == before
    page.locator("canvas").hover()
    page.keyboard.down("Control")
    page.mouse.wheel(0, -120)
    expect(page.locator("output")).to_contain_text(" of ")


def test_ops_and_lines_lead_to_each_other(visit, launch):
    page = visit(page_text([launch]))
    tooltip, chosen = page.locator(".tooltip"), page.locator(".source .chosen")
    point_at(page, "MTE2")
    for fact in ("pl.load on MTE2 of vector core 0", LOAD, "16,384 bytes", "done 570 later"):
        expect(tooltip).to_contain_text(fact)
    point_at(page, "V")
    expect(tooltip).to_contain_text(re.compile("Held up by pl.load .* through mutex 0"))
    page.mouse.down()
    page.mouse.up()
    expect(chosen).to_contain_text("work(src, dst)")
    expect(chosen).to_be_in_viewport()
    for code, lit in [(LOAD, "MTE2"), ("vf.load_align", "V")]:
        row(page, code).click()
        assert [pipe for pipe in ("MTE2", "V", "MTE3") if pixels(page, pipe)] == [lit]
    page.locator("canvas").press("Escape")
    expect(chosen).to_have_count(0)
    page.keyboard.press("n")
    expect(tooltip).to_contain_text("On the critical path")
    panel(page, "Advice").locator("tr", has_text="'inputs'").locator("a").click()
    expect(chosen).to_contain_text("inputs = pl.make_tile_group")


def test_a_list_chooses_among_launches(visit, launch):
    page = visit(page_text([replace(launch, name="rare"), launch, launch]))
    expect(page.locator("nav tbody td:nth-child(-n+3)")).to_have_text(
        ["main[2]", "2", "2", "rare[2]", "1", "1"]
    )
    expect(page.locator("h2:visible")).to_contain_text("main[2]")
    page.get_by_role("link", name="rare[2]").click()
    expect(page.locator("h2:visible")).to_contain_text("rare[2]")
    assert pixels(page, "V")


@pytest.mark.parametrize("form", [page_text, notebook_html])
def test_hostile_text_stays_text(visit, launch, form):
    line = Line(f"\udcff{HOSTILE}", 1, HOSTILE)
    spans = [span._replace(op=HOSTILE, detail=HOSTILE, line=line) for span in launch.timeline.spans]
    hostile = replace(
        with_timeline(launch, spans=spans, sample=HOSTILE),
        name=HOSTILE,
        line=line,
        source=(Excerpt(line.file, 1, (HOSTILE,)),),
        advice=(Advice("ring", line, HOSTILE, 0.5, 0.5),),
        estimate=replace(launch.estimate, untimed=(HOSTILE,), notes=(HOSTILE,)),
    )
    frame = visit('<meta charset="utf-8">' + form([hostile, hostile])).frames[-1]
    point_at(frame, "MTE2")
    for part in ("h2", "nav a", ".warning", ".advice", ".code", ".tooltip b", ".tooltip code"):
        assert HOSTILE in frame.locator(part).first.text_content(), part
    assert frame.locator(".file").first.text_content() == f"\\udcff{HOSTILE}"
    assert frame.locator("h2 a").get_attribute("title") == HOSTILE
    assert frame.title().startswith("Profile of </script><!--")
    assert (frame.locator("img").count(), frame.locator("script").count()) == (0, 2)


def test_several_share_a_notebook(visit, launch):
    cells = [notebook_html([replace(launch, name=name)]) for name in ("first", "second")]
    page = visit('<meta charset="utf-8">' + "".join(cells))
    first, second = (each.content_frame for each in page.locator("iframe").all())
    second.locator("canvas").press("+")
    second.locator("h2 a").click()
    expect(second.locator(".chosen")).to_contain_text("def main")
    expect(first.locator(".chosen")).to_have_count(0)
    assert window(first)[0] == 0 < window(second)[0]
    assert page.evaluate("document.querySelector('iframe').contentDocument") is None


def test_links_stay_in_a_notebooks_frame_without_scripts(visit, launch):
    cell = notebook_html([launch]).replace("allow-scripts", "", 1)
    frame = visit('<meta charset="utf-8">' + re.sub("<script>.*</script>", "", cell, flags=re.S))
    frame.frames[-1].locator("h2 a").click()
    expect(frame.frames[-1].locator(":target")).to_contain_text("def main")


def test_launches_with_little_to_show(visit, launch):
    expect(visit(page_text([])).locator("main")).to_have_text("No kernel was launched.")
    idle = profiled(kernel("x: T[[1], I32]", "pass"), 1, np.zeros(1, np.int32))
    simt = kernel("x: T[[1], I32]", "x[0] = 1", decorator='pl.jit(mode="simt", max_threads=1)')
    untimed = profiled(simt, (1, 1), np.zeros(1, np.int32))
    page = visit(page_text([replace(launch, source=()), untimed, idle]))
    expect(page.locator(".source:visible")).to_contain_text("given as IR")
    page.locator("nav a").nth(1).click()
    expect(page.locator(".time:visible")).to_contain_text("over ")
    expect(page.locator(".warning:visible")).to_contain_text("not timed: the SIMT function")
    page.locator("nav a").nth(2).click()
    expect(page.locator("article:visible")).to_contain_text("ran no op")


@pytest.fixture(scope="module")
def long(launch):
    """Its one pipe is busy for a quarter of the time."""
    span = launch.timeline.spans[0]._replace(is_critical=False)
    spans = [span._replace(start=k, free=k + 10, done=k + 10) for k in range(0, 800_000, 40)]
    arrows = [Arrow(k, k + 1, "flag 0", span.line, True) for k in range(len(spans) - 1)]
    return with_timeline(launch, spans=spans, arrows=arrows)


def test_a_long_timeline_opens_zoomed_in_and_fits_as_a_density(visit, long):
    page = visit(page_text([long]))
    assert window(page)[1] < 8000
    page.locator("canvas").press("0")
    assert window(page)[1] == 799_970
    assert len({y for _, y in pixels(page, "MTE2")}) == 3


def test_the_page_stays_small(long):
    wordy = replace(long, source=(Excerpt("k.py", 1, ("&'" * 500,) * 3000),))
    for first, sentence in [(long, "details for only"), (wordy, "lines are left out")]:
        text = notebook_html([replace(first, name=f"{'&' * 500}{k}") for k in range(3000)])
        assert len(text.encode()) < 3_000_000
        assert sentence in text
        assert "And 2,900 more" in text
