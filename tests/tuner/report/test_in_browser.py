"""The pages in a real Chromium."""

from dataclasses import replace

import pytest

from tests.support.browser import CHROMIUM_PATH, DRIVER_PATH, open_page, start_browser
from tests.support.large_runs import build_large_run
from tests.support.real_runs import load_baseline, load_first_job, stretch_run
from tests.support.report_pages import render_advice_page, render_comparison_page
from tuner.report.models import Alert, OverviewRow, Savings
from tuner.report.overview_page import render_overview_page

pytestmark = [
    pytest.mark.server,
    pytest.mark.skipif(
        not (CHROMIUM_PATH and DRIVER_PATH), reason="needs chromium and chromedriver"
    ),
]

MARKUP_NAME = "<script>alert(1)</script> $x^$ \"日本語\" <img src=x onerror='alert(2)'>"

# Visible elements that overflow their card, unless something scrolls or clips them.
FIND_OVERFLOW_SCRIPT = """
return [...document.querySelectorAll("section *, .tile *")].filter(element => {
  const box = element.getBoundingClientRect();
  const card = element.closest("section, .tile").getBoundingClientRect();
  const drawn = element.closest("svg") && element.tagName != "text";
  return box.width && !drawn && !element.closest(".scroll > *, pre > *")
    && element.checkVisibility() && (box.left < card.left || box.right > card.right);
}).map(element => element.outerHTML.slice(0, 200))"""

# The lowest contrast of any text against its card, as WCAG defines it.
MIN_CONTRAST_SCRIPT = """
const luminance = color => color.match(/[\\d.]+/g).slice(0, 3)
  .map(c => c / 255).map(c => c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4)
  .reduce((sum, c, i) => sum + c * [0.2126, 0.7152, 0.0722][i], 0.05);
const card = luminance(getComputedStyle(document.querySelector("section")).backgroundColor);
return Math.min(...[...document.querySelectorAll("main *")].filter(e => e.textContent).map(e => {
  const text = luminance(getComputedStyle(e)[e.tagName == "text" ? "fill" : "color"]);
  return Math.max(text / card, card / text);
}))"""


def build_run_with_markup():
    run = build_large_run(6, 2, node_count=1, failure_rate=0.3)
    attempts = [
        attempt._replace(host=MARKUP_NAME, diagnostics=MARKUP_NAME) for attempt in run.attempts
    ]
    return replace(run, name=MARKUP_NAME, user=MARKUP_NAME, queue="q" * 200, attempts=attempts)


def build_failed_run():
    run = build_large_run(3, 0, node_count=2, failure_rate=0.7)
    attempts = [attempt for attempt in run.attempts if attempt.state == "FAILED"]
    return replace(run, state="FAILED", attempts=attempts, diagnostics="Task failed " + "x" * 300)


def render_pipeline_page():
    before = [build_run_with_markup(), load_first_job("join", name="W" * 300)]
    before += load_baseline("grep").jobs
    return render_comparison_page(before, [stretch_run(run, 0.7) for run in before[:-1]])


def build_overview_rows():
    tuned = OverviewRow(
        id="a",
        name=MARKUP_NAME,
        user=MARKUP_NAME,
        queue="q",
        status="tuned",
        run_count=9,
        stage_names=[MARKUP_NAME] * 9,
        baseline_runtime_s=90,
        tuned_runtime_s=50,
        measured_savings=Savings(4e5, 9e6),
        simulated_savings=Savings(2e4, 1e6),
        alerts=[Alert("skew", MARKUP_NAME, stage_name=MARKUP_NAME)],
    )
    untuned = OverviewRow(id="b", name="W" * 300, user="u", queue="q", status="new", run_count=1)
    return [tuned, *(replace(untuned, simulated_savings=Savings(index)) for index in range(20))]


PAGE_RENDERERS = {
    "advised": lambda: render_advice_page(load_first_job("wordcount")),
    "tuned": render_pipeline_page,
    "one task": lambda: render_advice_page(build_large_run(1, 0, node_count=1)),
    "50,000 tasks": lambda: render_advice_page(build_large_run(45_000, 5_000, node_count=300)),
    "failed": lambda: render_advice_page(build_failed_run()),
    "<script>": lambda: render_advice_page(build_run_with_markup()),
    "overview": lambda: render_overview_page(build_overview_rows()),
    "empty": lambda: render_overview_page([]),
}


@pytest.fixture(scope="module")
def browser():
    with start_browser() as started_browser:
        yield started_browser


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    """Return the path of each page of PAGE_RENDERERS."""
    directory = tmp_path_factory.mktemp("pages")
    paths = {}
    for index, (name, render_page) in enumerate(PAGE_RENDERERS.items()):
        paths[name] = directory / f"{index}.html"
        paths[name].write_text(render_page(), "utf-8")
    return paths


def find_elements(browser, selector):
    return browser.find_elements("css selector", selector)


@pytest.mark.parametrize("width", [360, 1280])
@pytest.mark.parametrize("name", PAGE_RENDERERS)
def test_a_page_fits_its_screen_and_fetches_nothing(browser, pages, name, width):
    open_page(browser, pages[name], width)
    browser.execute_script(
        "document.querySelectorAll('details').forEach(details => details.open = true)"
    )
    assert browser.execute_script("return document.documentElement.scrollWidth") == width
    assert browser.execute_script(FIND_OVERFLOW_SCRIPT) == []
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []
    assert browser.get_log("browser") == []  # also what the page's own policy blocked
    timelines = [chart for chart in find_elements(browser, "#timeline svg") if chart.is_displayed()]
    assert len(timelines) == (name not in ("overview", "empty"))


@pytest.mark.parametrize("name", ["advised", "tuned", "failed", "overview"])
def test_text_is_readable_in_light_and_in_dark(browser, pages, name):
    backgrounds = set()
    for scheme in ("light", "dark"):
        open_page(browser, pages[name], color_scheme=scheme)
        assert browser.execute_script(MIN_CONTRAST_SCRIPT) >= 4.5
        backgrounds.add(find_elements(browser, "body")[0].value_of_css_property("background-color"))
    assert len(backgrounds) == 2


@pytest.mark.parametrize(("name", "heading"), [("<script>", "h1"), ("overview", ".job b")])
def test_markup_in_names_is_escaped(browser, pages, name, heading):
    open_page(browser, pages[name])
    assert find_elements(browser, heading)[0].text == MARKUP_NAME
    assert find_elements(browser, "script, img, [onerror]") == []


def test_simulated_values_differ_from_measured_ones_in_more_than_color(browser, pages):
    def get_styles(name):
        open_page(browser, pages[name])
        values = find_elements(browser, ".tile b")[:2]
        hatches = find_elements(browser, "#timeline pattern")
        return [value.value_of_css_property("font-style") for value in values], bool(hatches)

    assert get_styles("advised") == (["normal", "italic"], True)
    assert get_styles("tuned") == (["normal", "normal"], False)


def test_one_click_selects_all_the_settings(browser, pages):
    open_page(browser, pages["advised"])
    block = find_elements(browser, "#settings pre")[0]
    block.click()
    selected = browser.execute_script("return getSelection().toString()")
    assert selected.split() == block.text.split() and selected.count("-D ") > 1


def test_a_huge_job_makes_a_small_page(browser, pages):
    open_page(browser, pages["50,000 tasks"])
    assert pages["50,000 tasks"].stat().st_size < 5_000_000
    assert browser.execute_script("return document.querySelectorAll('*').length") < 5000
    assert find_elements(browser, "#timeline .wide image")[0].size["height"] > 300
