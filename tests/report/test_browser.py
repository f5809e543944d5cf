"""report.html in Chromium."""

import shutil

import pytest
from playwright.async_api import async_playwright, expect

from poolproof.report.files import write_reports
from report.results import LEAKING, failing, measured, passing, saying
from support.needs import needs

pytestmark = needs("chromium")

LEAST_CONTRAST = """() => {
  const canvas = document.createElement("canvas").getContext("2d", {willReadFrequently: true});
  const luminance = colour => {
    canvas.fillStyle = colour;
    canvas.fillRect(0, 0, 1, 1);
    const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map(c => (c / 255) ** 2.2);
    return .2126 * r + .7152 * g + .0722 * b + .05;
  };
  const behind = element => {
    const colour = getComputedStyle(element).backgroundColor;
    return colour === "rgba(0, 0, 0, 0)" ? behind(element.parentElement) : colour;
  };
  return Math.min(...[...document.querySelectorAll("body *:not(script)")]
    .filter(element => element.firstChild?.nodeValue?.trim())
    .map(element => luminance(getComputedStyle(element).color) / luminance(behind(element)))
    .map(ratio => Math.max(ratio, 1 / ratio)));
}"""


@pytest.fixture
async def show(tmp_path, monkeypatch):
    monkeypatch.delenv("GITHUB_STEP_SUMMARY", raising=False)
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = await browser.new_page(permissions=["clipboard-read", "clipboard-write"])
        address = (tmp_path / "report.html").as_uri()
        requests, complaints = set(), []
        page.on("request", lambda request: requests.add(request.url))
        page.on("console", complaints.append)
        page.on("pageerror", complaints.append)

        async def show(result):
            write_reports(result, tmp_path)
            await page.goto(address)
            return page

        yield show
        await browser.close()
        assert (requests, complaints) == ({address}, [])


async def test_a_finding_is_reached_and_its_replay_copied_by_keyboard(show):
    result = failing()
    page = await show(result)
    await expect(page.locator("h1")).to_contain_text("Fail")
    cell = page.locator(f"td[title^='{LEAKING[0]}:'] a")
    await expect(cell).to_have_text("✕")
    await cell.press("Enter")
    await expect(page.locator(":target h3")).to_contain_text("leaked-transaction in pay")
    for _ in range(5):  # the timeline's list, the log's heading, the log, the cases, Copy
        await page.keyboard.press("Tab")
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("button")).to_have_text("Copied")
    assert await page.evaluate("navigator.clipboard.readText()") == result.findings[1].replay

    call = await page.locator("#finding-2 .lane-provider .bar").bounding_box()
    held = await page.locator("#finding-2 .lane-transaction .bar").bounding_box()
    assert held["x"] < call["x"] < call["x"] + call["width"] < held["x"] + held["width"]


async def test_light_and_dark_are_legible_and_fit_a_phone(show):
    result = failing()
    result.charts, result.tables = measured().charts, measured().tables
    page = await show(result)
    await page.set_viewport_size({"width": 340, "height": 700})
    backgrounds = set()
    for scheme in ("light", "dark"):
        await page.emulate_media(color_scheme=scheme)
        backgrounds.add(await page.evaluate("getComputedStyle(document.body).backgroundColor"))
        assert await page.evaluate(LEAST_CONTRAST) >= 4.5
        assert await page.evaluate("document.documentElement.scrollWidth") <= 340
    assert len(backgrounds) == 2

    chart = page.locator(".chart > svg").first
    limit = await chart.locator(".limit").bounding_box()
    over, under = [await chart.locator(f".serie-{n} .line").first.bounding_box() for n in (0, 1)]
    assert over["y"] < limit["y"] < under["y"]


async def test_markup_stays_text(show):
    text = "\"'></title></svg></pre><img src=x onerror=alert(1)><script>alert(1)</script>{{7*7}}"
    page = await show(saying(text))
    await expect(page.locator(".summary")).to_have_text(text)
    assert await page.locator("img, [onerror]").count() == 0
    assert await page.locator("script").count() == 1


async def test_ten_thousand_cases_are_all_there_and_few_are_laid_out(show):
    result = passing([f"operation-{number}" for number in range(360)])
    result.cases[-1].verdict = "inconclusive"
    page = await show(result)
    assert await page.locator("td[class], .others li").count() == len(result.cases) > 10_000
    assert await page.locator(".operation[open]").count() < 10
    await expect(page.locator(".operation").first).to_contain_text("operation-359")
