"""The report's content, and its behavior in headless Chromium."""

import datetime
import io
import json
import re
import sys

import numpy as np
import pytest
from PIL import Image
from support import make_fractal_image

import muralinpaint as mi
from muralinpaint.restoration.results.report_scale import ReportScale

MARKUP = '<img src=x onerror="window.ran=1">&amp;'


def render_page(result, directory, **options):
    return result.save_report(directory / "report.html", **options).read_text("utf-8")


def parse_rows(page):
    return [row.split("<td>") for row in re.findall(r"<tr><td>(.*)", page)]


def test_the_report_is_self_contained_escapes_text_and_prints(browser, image, mask, tmp_path):
    name = MARKUP if sys.platform != "win32" else "wall"
    Image.fromarray(np.where(mask[..., None], np.uint8(255), image)).save(tmp_path / f"{name}.png")
    pipeline = mi.wrap(lambda image, mask: image, f"</title>{MARKUP}")
    pipeline.model.guides = pipeline.innate_guides = ("prompt",)
    result = pipeline(tmp_path / f"{name}.png", mask, samples=2, prompt=f"</q>{MARKUP}")
    texts = {"author": MARKUP, "date": f"{{{{ 1 }}}}{MARKUP}", "notes": f"壁画\n{MARKUP}"}
    path = result.save_report(tmp_path / "report.html", title=f"</title>{MARKUP}", **texts)
    page, urls = browser.new_page(), []
    page.on("request", lambda request: urls.append(request.url))
    page.goto(path.as_uri())
    assert [url for url in urls if not url.startswith("data:")] == [page.url]
    assert page.evaluate("!window.ran && [...document.images].every(image => image.naturalWidth)")
    assert page.title() == page.inner_text("h1") == f"</title>{MARKUP}"
    assert {key: page.inner_text(f"#{key}") for key in texts} == texts
    assert name in page.inner_text("dl") and page.inner_text("#prompt") == f"</q>{MARKUP}"
    assert json.loads(page.inner_text("#record")) == result.record
    assert page.locator("#map text").all_text_contents() == ["1", "2", "3"]
    assert page.locator(".detail").count() == 3

    def get_hole_brightness():
        screenshot = Image.open(io.BytesIO(page.locator(".layers").screenshot()))
        return min(screenshot.resize((88, 72)).getpixel((40, 28))[:3])

    page.locator("input").fill("100")
    assert get_hole_brightness() > 240
    page.locator("input").fill("0")
    assert get_hole_brightness() < 200
    page.emulate_media(media="print")
    before, after = (page.locator(f".layers .{key}").bounding_box() for key in ("before", "after"))
    assert after["x"] >= before["x"] + before["width"] and not page.locator("input").is_visible()
    assert 1 <= page.pdf().count(b"/Type /Page\n") <= 6


def test_each_loss_has_its_area_and_its_own_evidence(tmp_path):
    image, mask = make_fractal_image(256), np.zeros((256, 256), bool)
    mask[60:80, 60:80] = mask[20:30, 220:240] = mask[120:130, 220:230] = mask[220:225, 220:230] = 1
    lines, colors = np.full((256, 256), 255, np.uint8), np.zeros((256, 256, 4), np.uint8)
    lines[24:26, 215:245], colors[120:125, 220:230] = 0, (200, 30, 30, 255)
    result = mi.restore(image, mask, lines=lines, colors=colors, reference=image[:, :190])
    page = render_page(result, tmp_path, mm_per_pixel=2, date=datetime.date(2026, 3, 1))
    assert parse_rows(page) == [
        ["1", "16 cm²", "70, 70", "reference (100%)"],
        ["2", "8 cm²", "230, 25", "drawing (100%)"],
        ["3", "4 cm²", "225, 125", "colors (50%)"],
        ["4", "2 cm²", "225, 222", "blind"],
    ]
    assert re.findall("<figcaption>Guide: (\\w+)", page) == ["reference", "drawing", "colors"]
    assert page.count('class="guide"') == 3 and ">2026-03-01<" in page
    neutral_rows = parse_rows(render_page(result.render("neutral"), tmp_path))
    assert {row[3] for row in neutral_rows} == {"blind"}


def test_a_reference_directory_in_which_nothing_aligns_is_stated(image, mask, tmp_path):
    (tmp_path / "archive").mkdir()
    Image.fromarray(make_fractal_image(128)).save(tmp_path / "archive/other.png")
    page = render_page(mi.restore(image, mask, reference=tmp_path / "archive"), tmp_path)
    assert "No reference aligned" in page and {row[3] for row in parse_rows(page)} == {"blind"}


def test_the_uncertainty_scale_is_the_same_at_every_depth(stub_pipeline, image, mask, tmp_path):
    results = [stub_pipeline(each, mask, samples=2) for each in (image, image * np.uint16(257))]
    pages = [render_page(result, tmp_path) for result in results]
    for page in pages:
        assert re.findall(r"<span>(\d+)%", page) == ["0", "5", "10", "15", "20"]
        assert (
            parse_rows(page)[0][4] == f"{results[0].uncertainty[20:36, 30:52].mean() / 2.55:.1f}%"
        )


def test_thousands_of_losses_on_pure_noise_stay_under_ten_megabytes(tmp_path):
    image = 255 * np.random.default_rng(0).integers(2, size=(1200, 1200, 3), dtype=np.uint8)
    mask = np.zeros((1200, 1200), bool)
    mask[:440:4, :400:4] = mask[100:400, 420:600:40] = True
    page = render_page(mi.wrap(lambda image, mask: image)(image, mask, samples=2), tmp_path)
    assert len(page.encode()) < 10**7 and len(parse_rows(page)) == 10_000
    assert "Blind: 11,005 (12,500 px)" in page and 5 <= page.count("<text ") <= 150


@pytest.mark.parametrize(
    ("mm_per_pixel", "area", "bar"),
    [
        (None, "1,234 px", (0.2, "200 px")),
        (0.1, "12.3 mm²", (0.2, "2 cm")),
        (40, "1.97 m²", (0.25, "10 m")),
    ],
)
def test_areas_and_scale_bars_have_suitable_units(mm_per_pixel, area, bar):
    scale = ReportScale(mm_per_pixel)
    assert (scale.format_area(1234), scale.make_bar(1000)) == (area, bar)


@pytest.mark.parametrize("options", [{"mm_per_pixel": 0}, {"titel": "Nave"}])
def test_invalid_options_write_nothing(stub_pipeline, image, mask, tmp_path, options):
    with pytest.raises(mi.ConfigError, match=next(iter(options))):
        stub_pipeline(image, mask).save(tmp_path / "out.png", report=options)
    assert not list(tmp_path.iterdir())
