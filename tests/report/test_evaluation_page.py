from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect
from scoring import IdentityDetector, make_boxes, write_array

import faintspot as fs
from faintspot.core.truth import Truth
from faintspot.datasets.dataset import Dataset, Sample
from faintspot.report.evaluation import write_evaluation_report

MARKUP = "<img src=x onerror=alert(1)></script>"


@pytest.fixture
def evaluate_still(tmp_path):
    """Score a frame with one hit, and a false alarm 4 px from a miss."""
    path = tmp_path / "still.png"
    write_array(path, make_boxes((10, 10, 2, 2), (44, 20, 2, 2)).paint(np.uint8([40, 20])))
    targets = make_boxes((10, 10, 2, 2), (40, 20, 2, 2), extras={"snr": [8.0, 2.0]})

    def evaluate(kind):
        sample = Sample("still", path, lambda: iter([(fs.read_frame(path), Truth(targets, kind))]))
        return fs.evaluate(IdentityDetector(10), Dataset("set", (sample,)), curves=True)

    return evaluate


def get_tile(page, name):
    return page.locator("#tiles div", has_text=name).locator("dd")


def test_page_has_curves_breakdowns_and_a_threshold_slider(open_page, evaluate_still, tmp_path):
    result = evaluate_still("mask")
    write_evaluation_report([result, replace(result, method=MARKUP)], tmp_path / "page.html")
    page = open_page(tmp_path / "page.html")
    expect(page.locator("#fa .legend-item")).to_have_text(["identity", MARKUP])
    expect(page.locator("#results td:first-child")).to_have_text(["identity", MARKUP])
    expect(get_tile(page, "Found")).to_have_text("1 of 2")
    expect(get_tile(page, "Pixel IoU")).to_have_text("33.3%")
    assert page.evaluate("getElement('by_snr').chart.series[0].y") == [0, 1]
    page.locator("#threshold").fill(str(len(result.curve) - 1))
    expect(get_tile(page, "Found")).to_have_text("0 of 2")
    assert page.evaluate("getElement('fa').chart.series[1].y") == [0]


def test_box_labels_show_no_pixel_metrics_and_a_miss_shows_its_false_alarm(
    open_page, evaluate_still, tmp_path
):
    write_evaluation_report([evaluate_still("box")], tmp_path / "page.html")
    page = open_page(tmp_path / "page.html")
    text = page.locator("body").inner_text()
    assert "Target recall" in text and "IoU" not in text and "Fa " not in text
    for gallery in ("#misses", "#false_alarms"):
        expect(page.locator(f"{gallery} .card")).to_contain_text("4.0 px away")
        page.locator(f"{gallery} .open").click()
        for container in (gallery, "#viewer-frame", "#viewer-close-up"):
            for ring in (".ring.missed", ".ring.wrong"):
                expect(page.locator(f"{container} {ring}")).to_have_count(1)
        page.keyboard.press("Escape")
