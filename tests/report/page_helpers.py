"""Actions on a run page that several tests use."""

import csv

from playwright.sync_api import expect

from faintspot.report.runs import write_run_report

MARKUP = "=<img src=x onerror=alert(1)><b>\"é\", '{{7*7}}' %{x} &amp;"


def write_report(run, **options):
    path = run.with_suffix(".html")
    write_run_report(run, path, **options)
    return path


def read_csv(path):
    with path.open(encoding="utf-8", errors="surrogateescape", newline="") as file:
        return list(csv.DictReader(file))


def move_slider(page, fraction):
    """Return the threshold that the slider then shows."""
    last_stop = int(page.get_attribute("#threshold", "max"))
    page.locator("#threshold").fill(str(round(fraction * last_stop)))
    return float(page.inner_text("#threshold-value"))


def locate_total(page, name):
    return page.locator(f"#tiles dt:text-is('{name}') + dd")


def save_review(page, path):
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as(path)
    return path


def load_review(page, path):
    page.evaluate("showMessage('')")
    page.set_input_files("#review-file", path)
    expect(page.locator("#message")).to_contain_text(path.name)
    return page.inner_text("#message")


def reload_page(page):
    page.reload()
    page.wait_for_selector("#tiles dd")


def click_pixel(page, selector, x, y, frame_size=(128, 96)):
    """Click the centre of pixel (`x`, `y`) of the frame that fills the element."""
    box = page.locator(selector).bounding_box()
    position = {
        "x": (x + 0.5) * box["width"] / frame_size[0],
        "y": (y + 0.5) * box["height"] / frame_size[1],
    }
    page.click(selector, position=position)


def press_keys(page, *keys):
    for key in keys:
        page.keyboard.press(key)
