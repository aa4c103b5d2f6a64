from html.parser import HTMLParser

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

import fibseg
from fibseg import Region, Segmentation, Sphere, Volume
from fibseg.workflow.report import write_report
from fibseg.workflow.report.figures import slice_figure


class Page(HTMLParser):
    def __init__(self, seg, folder, **maps):
        super().__init__()
        self.text, self.tags, self.sources, self.rows, self._in_cell = "", set(), [], [], False
        measures = fibseg.measure(seg, maps=maps)
        write_report(seg, measures, folder, anatomy=maps.get("fa"), pictures=False)
        self.feed((folder / "report.html").read_text("utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.sources += [value for name, value in attrs if name in ("src", "href")]
        if tag == "tr":
            self.rows.append([])
        if tag == "td":
            self.rows[-1].append("")
            self._in_cell = True

    def handle_endtag(self, tag):
        self._in_cell &= tag != "td"

    def handle_data(self, data):
        self.text += data
        if self._in_cell:
            self.rows[-1][-1] += data


def head(stored=1):
    """A dim box with a bright block on the patient's right, stored either way along x."""
    data = np.full((51, 41, 41), 0.2)
    data[35:45] = 0.8
    affine = np.diag([2.0 * stored, 2, 2, 1])
    affine[:3, 3] = -50 * stored, -40, -40
    return Volume(data[::stored], affine)


@pytest.fixture
def seg():
    places = (-30, -29, -28, 28, 30, 10)
    seg = Segmentation([[(x, 0, -20), (x, 0, 20)] for x in places], method="average", min_size=2)
    seg.rename(0, "CST left")
    seg.rename(1, "CST right")
    seg.regions = [Region(Sphere((15, 0, 0), 6.04), role="lesion", name="Glioma")]
    return seg


def test_the_report_holds_all_its_parts_and_fetches_nothing(seg, tmp_path):
    seg.name, seg.warnings, seg.details = "Case 7", ["mind the mask"], {"tracking": {"step": 0.5}}
    page = Page(seg, tmp_path, fa=head(), md=Volume(head().data / 1000, head().affine))
    for part in ("Case 7", "mind the mask", "not a medical device", "lateral corticospinal tract"):
        assert part in page.text
    assert ["CST right", "1", "2", "40", "0.3", "0.80 ± 0.00", "0.80 ± 0.00"] in page.rows
    assert ["CST right", "6.9", "0 of 2", "3", "28, 0, 0"] in page.rows  # 6.96, rounded down
    assert ["Outliers", "0.0", "1 of 1", "5", "10, 0, 0"] in page.rows
    assert ["Asymmetry", "+0.20", "0.00", "0.00", "−0.60", "−0.60"] in page.rows
    for row in (["step", "0.5"], ["method", "average"], ["fibseg", fibseg.__version__]):
        assert row in page.rows
    assert [source.split(";")[0] for source in page.sources] == [
        "data:image/jpeg",
        "data:image/svg+xml",
    ]


def test_users_text_stays_text(seg, tmp_path):
    text = "<script>$x_{$ Faisceau arqué 弓</script>"
    seg.name, seg.warnings = text, [text]
    seg.rename(0, text)
    seg.regions = [Region(Sphere((0, 0, 0), 1), role="lesion", name=text)]
    page = Page(seg, tmp_path, **{text: head()})
    assert "script" not in page.tags and page.rows[1][0] == text


def test_a_name_on_the_wrong_side_is_among_the_warnings(seg, tmp_path):
    seg.rename(0, "Arcuate right")
    assert "to the patient's left of the brain's middle" in Page(seg, tmp_path, fa=head()).text


def test_a_case_of_outliers_only(seg, tmp_path):
    seg = Segmentation(seg.fibers, method="average", min_size=6)
    assert Page(seg, tmp_path, fa=head()).rows[1][:3] == ["Outliers", "-1", "6"]


@pytest.mark.parametrize("stored", [1, -1])
@pytest.mark.parametrize("radiological", [True, False])
def test_slices_show_image_fibers_and_letter_on_the_same_side(seg, stored, radiological):
    seg.recolor(1, "#00ff00")
    figure = slice_figure(seg, [1], head(stored), np.zeros(3), radiological=radiological)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    for axes in figure.axes[:2]:
        (letter,) = [text for text in axes.texts if text.get_text() == "R"]
        assert (letter.get_position()[0] < 0.5) == radiological
        pixels = np.asarray(canvas.buffer_rgba())[
            5:-5, int(axes.bbox.x0) + 5 : int(axes.bbox.x1) - 5
        ]
        red, green = pixels[..., 0].astype(int), pixels[..., 1].astype(int)
        for found in ((pixels[..., :3] > 200).all(axis=2), green - red > 10):
            assert found.any()
            assert (np.nonzero(found)[1].mean() < pixels.shape[1] / 2) == radiological
