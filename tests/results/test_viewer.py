"""viewer.html, as a real browser shows it."""

import base64
import gzip
import json
import re

import nibabel
import numpy as np
import pytest
from PIL import Image

import fibseg
from fibseg import Region, Segmentation, Sphere, SurgicalPath, Volume
from tests.scans import rigid
from tests.study.browser import browser_of, until

NAME = "</script><img src=x onerror=alert(1)> & {{ 1 }}"


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    """A green tract on the patient's right, a blue one and a lesion on the left, and a nose."""
    heights = np.linspace(-25, 25, 26)
    places = [(x + dx, y) for x in (25, -25) for dx in range(-3, 4) for y in range(-3, 4)]
    case = Segmentation([np.column_stack([[x] * 26, y + heights / 3, heights]) for x, y in places])
    affine = rigid([0, 0, 0], [-70, -70, -70]) @ np.diag([2, 2, 2, 1])
    affine[0] *= -1  # stored from right to left
    points = nibabel.affines.apply_affine(affine, np.moveaxis(np.indices((71,) * 3), 0, -1))
    radius = np.linalg.norm(points, axis=-1)
    case.add_image(Volume(0.5 * (radius < 45), affine), role="fa")
    case.add_anatomy(Volume(100 - radius / 2, affine), role="t1", aligned=True)
    case.recolor(case.make_bundle(range(49), name=NAME), "#00ff00")
    case.recolor(case.make_bundle(range(49, 98), name="Left one"), "#0000ff")
    case.regions = [Region(Sphere((-14, 0, 0), 6), role="lesion", name="Glioma", kind="tumour")]
    case.paths = [SurgicalPath((0, 44, 0), (0, 10, 0), name=NAME)]
    case.name, case.plan = NAME, [case.bundle(NAME), "Left one"]
    folder = tmp_path_factory.mktemp("viewer")
    fibseg.export(case, folder, what="viewer")
    return folder / "viewer.html"


def test_the_page_holds_the_brain_only(page):
    def part(name):
        return re.search(rf'id="{name}">(.*?)</script>', page.read_text("utf-8"))[1]

    _, start, end = json.loads(part("scene"))["images"][0]["file"]
    image = nibabel.Nifti1Image.from_bytes(
        gzip.decompress(base64.b64decode(part("arrays")))[start:end]
    )
    shown = nibabel.affines.apply_affine(image.affine, np.argwhere(image.get_fdata() > 0))
    assert 45 < np.linalg.norm(shown, axis=1).max() < 55  # the grid's corners are at 90


def test_a_browser_shows_each_tract_on_the_side_that_the_letters_say(page, tmp_path):
    def middles(canvas, share=1):
        """Where green and blue lie from left to right, in this share of a canvas."""
        browser.screenshot(tmp_path / "shot.png")
        (box,) = browser.each(canvas, "e.getBoundingClientRect()")
        corners = box["left"], box["top"], box["left"] + share * box["width"], box["bottom"]
        red, green, blue = np.array(Image.open(tmp_path / "shot.png").crop(corners), int).T[:3]
        pairs = (green, blue), (blue, green)
        return [np.nonzero((own > red + 40) & (own > other + 25))[0] for own, other in pairs]

    def letters(canvas):
        found = browser.each(f"{canvas} ~ b:not([hidden])", "[e.offsetLeft, e.textContent]")
        return "".join(letter for _, letter in sorted(found) if letter in "LR")

    with browser_of("chromium", tmp_path) as browser:
        browser.resize(1000, 600)
        browser.open(page)
        until(lambda: browser.value("'ready' in document.body.dataset") or browser.errors)
        assert browser.each("h1") == [NAME] and not browser.each("img")
        assert browser.each("[data-place]") == [f"1. {NAME}", "2. Left one", "Glioma", NAME]
        assert "Glioma: 2.0 mm, extent unknown" in browser.each("small")
        green, blue = middles("#slices", 1 / 3)
        assert green.max() < blue.min() and letters("#slices") == "RLRL"
        for eye, order in (("[0, 1, 0]", "RL"), ("[0, 0, 1]", "LR")):
            browser.click(f"[data-eye='{eye}']")
            green, blue = middles("#space")
            assert letters("#space") == order and (green.max() < blue.min()) == (order == "RL")
        browser.click("[data-item='0']")
        assert not len(middles("#space")[0]) and not len(middles("#slices")[0])
        browser.click("[data-axis='2']")
        browser.press(*["Up"] * 32)  # past the tracts' upper end
        assert not len(middles("#slices", 1 / 3)[1]) and len(middles("#slices")[1])
        assert not browser.errors and not browser.value(
            "performance.getEntriesByType('resource').filter(e => !/^(blob|data):/.test(e.name))"
        )
