import io
import shutil
import subprocess
from html.parser import HTMLParser
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

import fibseg
from fibseg import Fibers, Region, Segmentation, Sphere, SurgicalPath, Volume
from fibseg._base.notes import Kind, Note
from fibseg._base.paths import without_paths
from fibseg.diffusion.quality import Quality
from fibseg.results.columns import Column
from fibseg.results.comparison import Comparison
from fibseg.results.measuring import measure_case
from fibseg.results.report import write_report
from fibseg.results.report.figures import profile_picture
from fibseg.results.report.subject import Subject
from fibseg.tracts.atlas import Finding
from fibseg.tracts.bands import bands_of


class Report(HTMLParser):
    """A written report: each section's text, the rows of all tables, and the PDF's pages."""

    def __init__(self, seg, folder, *, maps={}, **options):  # noqa: B006
        super().__init__()
        self.sections, self.tags, self.sources, self.rows = [""], set(), [], []
        self.folder, self._in_cell = folder, False
        options = {"anatomy": maps.get("fa"), "pictures": False} | options
        self.pdf = write_report(seg, measure_case(seg, maps), folder, **options)
        self.feed((folder / "report.html").read_text("utf-8"))
        self.sections = [" ".join(text.split()) for text in self.sections[1:]]
        self.text = " ".join(self.sections)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.sources += [value for name, value in attrs if name in ("src", "href")]
        self.sections += [""] * (tag == "section")
        self.rows += [[]] * (tag == "tr")
        if tag == "td":
            self.rows[-1].append("")
            self._in_cell = True

    def handle_endtag(self, tag):
        self._in_cell &= tag != "td"

    def handle_data(self, data):
        self.sections[-1] += f" {data}"
        if self._in_cell:
            self.rows[-1][-1] += data

    def poppler(self, tool, *options):
        if not shutil.which(tool):
            pytest.skip("needs poppler-utils")
        command = [tool, self.folder / "report.pdf", *options]
        return subprocess.run(command, capture_output=True, check=True).stdout.decode()

    @property
    def pages(self):
        return [" ".join(page.split()) for page in self.poppler("pdftotext", "-").split("\f")[:-1]]


def head(stored=1):
    """A dim box with a bright block on the patient's right, stored either way along x."""
    data = np.full((51, 41, 41), 0.2)
    data[35:45] = 0.8
    affine = np.diag([2.0 * stored, 2, 2, 1])
    affine[:3, 3] = -50 * stored, -40, -40
    return Volume(data[::stored], affine)


def pixels_of(picture):
    return np.asarray(Image.open(io.BytesIO(picture.content)), int)


def line(x, y=0.0):
    return np.array([(x, y, -20), (x, y, 20)], float)


@pytest.fixture
def seg():
    seg = Segmentation([*map(line, (-30, -29, -28, 28, 30, 10))], method="average", min_size=2)
    seg.rename(0, "CST left")
    seg.rename(1, "CST right")
    seg.regions = [Region(Sphere((15, 0, 0), 6.04), role="lesion", name="Glioma")]
    return seg


@pytest.fixture
def sought():
    """Tracts of every status beside a lesion that reaches from x = 10 to 20, and far from it."""
    seg = Segmentation([line(-45), line(-44)], method="average", min_size=1)

    def finding(name, status, x, reason="", course=None):
        fibers = None if x is None else Fibers([line(x + step) for step in range(6)])
        course = None if course is None else line(course)
        return Finding(name, name, "#20c040", status, 0.7, reason, fibers, course=course)

    findings = [
        finding("Sure", "found", 27),
        finding("Weak", "doubtful", 20.05, "It is weak."),
        finding("Cut", "interrupted", 40, "It stops.", course=15),
        finding("Gone", "missing", None, "No signal.", course=22),
        finding("Far", "found", -30),
        finding("Unseen", "missing", None, "It is out of view."),
    ]
    seg.regions = [Region(Sphere((15, 0, 0), 5), role="lesion")]
    with pytest.warns(fibseg.FibsegWarning):
        seg.add_findings(findings, "Find", lock=False)
    seg.margin = 8
    return seg


def test_the_report_holds_all_its_parts_and_fetches_nothing(seg, tmp_path):
    seg.name, seg.warnings = "Case 7", ["mind the mask"]
    seg.provenance = seg.provenance.replace(tracking={"step": 0.5})
    maps = {"fa": head(), "md": Volume(head().data / 1000, head().affine)}
    report = Report(seg, tmp_path, maps=maps)
    for part in ("Case 7", "Mind the mask.", "not a medical device", "distortion remains"):
        assert part in report.sections[0]
    assert [
        "1. CST right",
        "user’s",
        "6.9",
        "unknown",
        "–",
        "0 of 2",
    ] in report.rows  # 6.96, rounded down
    assert ["Glioma", "6.9", "unknown", "–", "0 of 2", "28, 0, 0"] in report.rows
    assert ["Outliers", "loose", "touches 0.0", "–", "1 of 1"] in report.rows
    assert ["user’s", "2", "40", "0.3", "0.80 ± 0.00", "0.80 ± 0.00"] in report.rows
    assert [
        "CST right",
        "user’s",
        "6.9",
        "unknown",
        "2",
        "40",
        "0.3",
        "0.80",
        "0.80",
    ] in report.rows
    assert ["CST", "0.00", "0.00", "−0.60", "−0.60"] in report.rows
    for part in ("step 0.5", "method average", f"fibseg {fibseg.__version__}"):
        assert part in report.sections[-1]
    assert {source.split("/")[0] for source in report.sources} == {"data:image"}
    assert report.pdf == (tmp_path / "report.pdf").read_bytes()


def test_a_tract_that_is_cut_short_of_the_lesion_stays_at_risk_and_is_called_edited(tmp_path):
    seg = Segmentation([line(-45), line(-44)], method="average", min_size=1)
    seg.regions = [Region(Sphere((15, 0, 15), 4), role="lesion")]
    fibers = Fibers([line(12 + step) for step in range(6)])
    seg.add_findings(
        [Finding("CST", "Motor", "#20c040", "found", 0.99, "", fibers)], "", lock=False
    )
    seg.cut("CST", plane=((0, 0, -10), (0, 0, 1)))
    first = Report(seg, tmp_path).sections[0]
    assert "1. Motor (edited)" in first and "Before it was edited, it ran through" in first
    fibseg.export(seg, tmp_path / "out", what="tables")
    for name in ("bundles", "tracts", "profiles"):
        header, row = (tmp_path / f"out/{name}.csv").read_text("utf-8-sig").splitlines()[:2]
        assert header.endswith(",edited") and row.endswith(",1")


def test_tracts_at_risk_come_in_order_and_none_hides_its_status(sought, tmp_path):
    report = Report(sought, tmp_path, anatomy=head())
    assert report.rows[1:8] == [
        ["1. Gone (missing)", "missing", "–", "–", "–", "–", "–"],
        ["No signal. Its usual course runs within 2.0 mm of the lesion."],
        ["2. Cut (interrupted)", "interrupted", "20.0", "unknown", "22.0", "0 of 6", "0"],
        ["It stops. Its usual course runs through the lesion."],
        ["3. Weak (doubtful)", "doubtful", "touches 0.0", "unknown", "2.0", "0 of 6", "6"],
        ["It is weak."],
        ["4. Sure", "found", "in margin 7.0", "unknown", "9.0", "0 of 6", "2"],
    ]
    assert "Missing: Unseen. It is out of view." in report.sections[0]
    assert "'Weak'" not in report.text  # the case's own warning would say it twice
    assert report.text.count("Weak") == report.text.count("Weak (doubtful)")
    first, cut, weak, sure, rest, *_ = report.pages
    assert "Gone (missing)" in first and "distortion remains" in first
    assert "This tract is interrupted" in cut and "This tract is doubtful" in weak
    assert "Tract 4 of 5 in the plan, at risk" in sure and "All tracts" in rest


def test_a_chosen_plan_leads_and_the_other_tracts_at_risk_are_named(sought, tmp_path):
    sought.plan = "Far,Unseen,Sure"
    report = Report(sought, tmp_path, anatomy=head())
    numbered = [row[0] for row in report.rows if row and row[0][1:3] == ". "]
    assert numbered == ["1. Far", "2. Unseen (missing)", "3. Sure"]
    for part in (
        "Gone (missing). No signal. Its usual course runs within 2.0 mm of the lesion.",
        "Cut (interrupted) 20.0 (unknown). It stops.",
        "Touches the lesion: Weak (doubtful) 0.0 (unknown).",
    ):
        assert part in report.pages[0]
    assert "1. Far" in report.pages[1] and "3. Sure" in report.pages[2]
    assert "This tract is doubtful" in report.text
    assert not any("This tract is doubtful" in page for page in report.pages)
    assert "1. Weak" in Report(sought, tmp_path, featured=[sought.bundle("Weak")]).sections[0]


def test_a_plan_of_four_takes_eight_pages_at_most_whatever_else_the_case_holds(sought, tmp_path):
    many = [
        Finding(f"T{n}", f"Tract {n}", "#2080ff", "found", 0.9, "", Fibers([line(12, n / 9)]))
        for n in range(44)
    ]
    with pytest.warns(fibseg.FibsegWarning):
        sought.add_findings(many, "Find", lock=False)
    sought.plan = "T1,T2,Sure,Weak"
    sought.paths = [SurgicalPath((45, n, 0), (15, n, 0), name=f"Way {n}") for n in range(3)]
    sought.warnings = [f"warning number {number}" for number in range(60)]
    report = Report(sought, tmp_path, maps={"fa": head()})
    assert len(report.pages) == 8 and "report.html has more" in report.pages[0]
    assert all(f"Tract {n} " in " ".join(report.pages[:2]) for n in range(44))
    assert "All tracts" in report.text and "Surgical path Way 2" in report.text
    assert ["3. Sure", "found", "0.0", "13", "unknown", "–"] in report.rows
    assert "Across, at the target slice" in (tmp_path / "report.html").read_text("utf-8")


def test_oedema_does_not_cover_the_outline_of_the_tumour(seg):
    oedema = Region(Sphere((15, 0, 0), 6.3), role="lesion", kind="oedema")
    seg.regions = [*seg.regions, oedema]
    options = {"featured": None, "comparison": None, "radiological": True, "anatomy": head()}
    subject = Subject(seg, measure_case(seg), **options)
    axial, *_ = subject.illustrator.slices(subject.illustrator.painted([]), np.zeros(3))
    red, green, _ = pixels_of(axial).T
    assert np.sum(red - green > 120) > 100 and subject.lesion.name == "Glioma"


def test_a_confirmed_tract_is_told_from_one_that_was_sure(sought, tmp_path):
    sought.confirm("Weak")
    report = Report(sought, tmp_path)
    assert ["3. Weak", "confirmed", "touches 0.0", "unknown", "2.0", "0 of 6", "6"] in report.rows
    assert "1 had been doubtful until the user confirmed" in report.text


def test_a_full_first_page_stays_one_page_and_every_page_is_counted(sought, tmp_path):
    sought.warnings = [f"warning number {number}" for number in range(36)]
    pages = Report(sought, tmp_path, anatomy=head()).pages
    assert "Warning number 35." in pages[0] and "in the plan, at risk" in pages[1]
    assert all(f"Page {n} of {len(pages)}" in page for n, page in enumerate(pages, 1))


def test_compartments_stand_side_by_side(sought, tmp_path):
    sought.regions = [*sought.regions, Region(Sphere((15, 0, 0), 13), role="lesion", name="Oedema")]
    row = ["4. Sure", "found", "in margin 7.0", "unknown", "touches 0.0", "unknown"]
    assert row in Report(sought, tmp_path).rows


def test_the_patient_heads_every_page_in_an_embedded_font_unless_anonymous(seg, tmp_path):
    patient = {"name": "Łukasz Żółć", "id": "A-17", "date": "2022-07-11"}
    seg.provenance = seg.provenance.replace(patient=patient, author="Dr Ő", comment="Awake <3")
    report = Report(seg, tmp_path)
    assert all("Łukasz Żółć · ID A-17 · scanned 2022-07-11" in page for page in report.pages)
    assert "by Dr Ő" in report.pages[0] and "Awake <3" in report.pages[0]
    fonts = report.poppler("pdffonts").splitlines()[2:]
    assert fonts and all(font.split()[-5] == "yes" for font in fonts)
    assert "Łukasz" not in (tmp_path / "methods.txt").read_text("utf-8")
    seg.provenance = seg.provenance.replace(anonymous=True)
    seg.images["t1"] = tmp_path / "Łukasz_t1.nii"
    seg.images["t1"].touch()
    report = Report(seg, tmp_path)
    everything = " ".join([report.text, *report.pages, report.poppler("pdfinfo")])
    assert not any(word in everything for word in ("Łukasz", "A-17", "2022-07-11"))


def test_users_text_stays_text(seg, tmp_path):
    text = "<script>$x_{$ &amp; Faisceau arqué 弓 <b"
    seg.name, seg.warnings = text, [text, "\udcff"]
    seg.provenance = seg.provenance.replace(author=text, comment="word\n" * 300 + "x" * 900)
    seg.rename(0, text)
    seg.regions = [Region(Sphere((-20, 0, 0), 1), role="lesion", name=text)]
    report = Report(seg, tmp_path, maps={text: head()})
    assert "script" not in report.tags and report.rows[1][0] == f"1. {text}"
    assert "<script>$x_{$ &amp; Faisceau arqué" in report.pages[0]


@pytest.mark.parametrize(
    ("message", "cleaned"),
    [
        ("/data/Jo O'Neil/dwi.nii.gz: b is 3 s/mm²", "dwi.nii.gz: b is 3 s/mm²"),
        ("Jo Neil/visit 1/my dwi.nii: odd", "my dwi.nii: odd"),
        (r"C:\Scans\Neil, Jo\dwi.nii: odd", "dwi.nii: odd"),
        ("fibers leave /a/Dr. Jo/fa.nii by 2 mm/s", "fibers leave fa.nii by 2 mm/s"),
        (r"see 'Neil/t1.nii' and (\\host\Jo Neil\t2.nii)", "see 't1.nii' and (t2.nii)"),
        ("AF/SLF: left / right is 1/2.5 and/or 3 mm²/s", None),
    ],
)
def test_folders_are_taken_out_of_messages(message, cleaned):
    assert without_paths(message) == (cleaned or message)


def test_old_warnings_lose_their_paths_and_wrong_sides_are_called_out(seg, tmp_path):
    seg.warnings = ["/data/Smith/dwi.nii.gz: the b0 is dark"]
    seg.rename(0, "Arcuate right")
    report = Report(seg, tmp_path, maps={"fa": head()})
    assert "Smith" not in report.text and "dwi.nii.gz: the b0 is dark" in report.sections[0]
    assert "to the patient's left of the brain's middle" in report.sections[0]


@pytest.mark.parametrize(
    ("tracking", "caution", "cited"),
    [
        (None, "came from a file", set()),
        ({"model": "tensor"}, "lateral corticospinal tract", {"Basser"}),
        ({"model": "csd", "denoise": True}, "can add false", {"Basser", "Tournier", "Veraart"}),
    ],
)
def test_caution_and_methods_follow_what_was_done(seg, tmp_path, tracking, caution, cited):
    seg.provenance = seg.provenance.replace(tracking=tracking)
    report, methods = Report(seg, tmp_path), (tmp_path / "methods.txt").read_text("utf-8")
    assert caution in report.sections[0] and methods.splitlines()[0] in report.text
    assert {name for name in ("Basser", "Tournier", "Veraart", "Yeh") if name in methods} == cited
    references = methods.splitlines()[2:]
    assert all(reference[:3] in methods.splitlines()[0] for reference in references)


def test_the_first_page_says_what_was_corrected_and_what_is_taken_on_trust(seg, tmp_path):
    figures = {"snr": 21, "motion_mm": 2, "volumes": 33, "brain_ml": 1400, "distortion_mm": 4}
    lists = {"moved_volumes": [3], "bad_volumes": [], "cut_at": []}
    quality = Quality(**figures, **lists, corrected=["Unbent."], not_corrected=["Ringing stays."])
    seg.provenance = seg.provenance.replace(tracking={"step": 1}, quality=quality.model_dump())
    overridden = Note(Kind.OVERRIDDEN, "the header is not checked", about="dwi.nii")
    seg.warnings = [Note(Kind.MOTION, "the head moved"), "dwi.nii: it is odd", overridden]
    seg.add_image(head(), role="fa")
    seg.add_anatomy(head(-1), role="t1", aligned=True)
    seg.add_lesion(Volume(np.ones((3, 3, 3)), np.eye(4)), name="Cyst", aligned=True)
    half = Volume(np.ones((99, 9, 10)), np.eye(4) + np.outer([-50, -4, 0.5, 0], [0, 0, 0, 1]))
    report = Report(seg, tmp_path, maps={"half": half})
    for part in (
        quality.text,
        "Scan corrections Unbent. Left in the scan Ringing stays.",
        "T1: taken as aligned already, on the user's word",
        "Cyst, 0.03 mL, ",
        "mm across, taken as aligned already",
    ):
        assert part in report.sections[0]
    assert f"Warnings {overridden}. dwi.nii: it is odd." in report.sections[0]
    assert "head moved" not in report.text  # the quality has told it
    assert "distortion remains" not in report.text and "Check the fit of the image" in report.text
    assert "25% covered" in report.text or "24% covered" in report.text


def test_a_stretch_that_leaves_the_controls_band_is_told_and_marked(seg, tmp_path):
    tract = measure_case(seg, {"fa": head()}).bundles[0]
    controls = 0.2 + np.random.default_rng(0).normal(0, 0.01, (20, 100))
    controls[:, 70:80] += 0.3
    band = bands_of(tract.profile.mean, {"fa": controls})["fa"]
    marked, left_out = [(tract, "fa", band)], {"CST right": "too few controls have it"}
    comparison = Comparison({(tract.label, "fa"): band}, marked, left_out, "Twenty controls.")
    report = Report(seg, tmp_path, maps={"fa": head()}, comparison=comparison)
    assert "CST left, FA: below the controls at positions 70 to 79" in report.sections[0]
    assert "1 tract could be compared, and 1 could not." in report.sections[0]
    assert "Twenty controls." in report.text and "CST right: too few controls" in report.text
    plot = profile_picture([tract], Column("fa_mean", "FA", map="fa"), [], band=band)
    pixels = pixels_of(plot)
    red = np.flatnonzero(pixels[14, :, 0] - pixels[14, :, 1] > 25)
    axis = np.flatnonzero(pixels[(pixels < 130).all(axis=2).sum(axis=1).argmax(), :, 0] < 130)
    assert (red[[0, -1]] - axis[0]) / np.ptp(axis) == pytest.approx([0.7, 0.8], abs=0.015)


def test_a_plot_rises_with_the_map_and_leaves_out_what_has_no_value(seg):
    seg.recolor("CST left", "#00b000")
    ramp = np.broadcast_to(np.linspace(0, 1, 41), head().data.shape).copy()
    ramp[..., 19:22] = np.nan
    tract = measure_case(seg, {"z": Volume(ramp, head().affine)}).bundles[0]
    pixels = pixels_of(profile_picture([tract], Column("z_mean", "z", map="z"), []))
    rows, columns = np.nonzero(pixels[..., 1] - pixels[..., 0] > 120)
    assert tract.profile.ends == ("inferior", "superior")
    assert np.corrcoef(rows, columns)[0, 1] < -0.99
    assert np.diff(np.unique(columns)).max() > 0.1 * np.ptp(columns)


def test_the_command_passes_on_author_comment_and_controls(seg, cli, tmp_path, monkeypatch):
    seg.save(case := tmp_path / "case.fibseg")
    command = ["segment", str(case), "-o", str(tmp_path / "out"), "--no-pictures"]
    with pytest.raises(fibseg.InputError, match="holds no finished study"):
        fibseg.export(seg, tmp_path / "out", controls=tmp_path)

    def load(folder, where):
        comparison = Comparison({}, [], {}, f"Those of {folder} with {where}.")
        return SimpleNamespace(compare=lambda *_: comparison)

    monkeypatch.setattr("fibseg.study.controls.load_controls", load)
    command += ["--controls", "study", "--controls-where", "site=A"]
    assert cli(*command, "--author", "Dr Ő", "--comment", "Awake").status == 0
    page = (tmp_path / "out" / "report.html").read_text("utf-8")
    assert all(part in page for part in ("Those of study with site=A.", "by Dr Ő", "Awake"))


def test_cases_of_loose_bundles_or_outliers_only(seg, tmp_path):
    many = Segmentation([line(20 * n) for n in range(100)], method="average", min_size=1)
    report = Report(many, tmp_path)
    assert "60 smaller ones" in report.text and len(report.pages) <= 3
    seg = Segmentation(seg.fibers, method="average", min_size=6)
    assert Report(seg, tmp_path, maps={"fa": head()}).rows[1][:3] == ["Outliers", "-1", "6"]


@pytest.mark.parametrize("tilt", [0, 20])
@pytest.mark.parametrize("stored", [1, -1])
@pytest.mark.parametrize("radiological", [True, False])
def test_slices_and_views_agree_on_the_sides(seg, stored, radiological, tilt):
    seg.recolor("CST right", "#00ff00")
    to_atlas = np.eye(4)
    to_atlas[:3, :3] = Rotation.from_euler("x", tilt, degrees=True).as_matrix()
    seg.provenance = seg.provenance.replace(to_atlas=to_atlas.tolist())
    options = {"featured": None, "comparison": None, "radiological": radiological}
    subject = Subject(seg, measure_case(seg), anatomy=head(stored), **options)
    draw = subject.illustrator
    painted = draw.painted(subject.risks)
    *across, sagittal = draw.slices(painted, np.zeros(3))
    for picture, axis in zip(across, (2, 1), strict=True):
        assert picture.description.endswith(f"{'R' if radiological else 'L'} on the left")
        pixels = pixels_of(picture)[50:-50]
        yellow = pixels[..., 1] - pixels[..., 2]
        left, right = (np.sum(edge > 40) for edge in (yellow[:, :30], yellow[:, -30:]))
        assert left > 1.3 * right if radiological else right > 1.3 * left  # R has more ink than L
        red, green = pixels[..., 0], pixels[..., 1]
        for found in ((pixels > 130).all(axis=2), green - red > 40, red - green > 90):
            assert found.any()  # the bright block, the tract and the lesion
            assert (np.nonzero(found)[1].mean() < pixels.shape[1] / 2) == radiological
        assert (draw.shot(painted, axis).camera.axes[0, 0] < 0) == radiological
    assert draw.view_name(0) == "From the right" and sagittal.description.endswith("P on the left")


def test_a_number_stands_on_its_own_tract_and_not_on_a_hidden_one(monkeypatch):
    def sheet(x, y):
        return [np.linspace(*line(x, y + step), 40) for step in range(-6, 7)]

    seg = Segmentation([*sheet(-30, 25), *sheet(-30, -25), *sheet(30, 25)], method="average")
    for name, fiber in (("front", 0), ("back", 13), ("hidden", 26)):
        seg.rename(int(seg.labels[fiber]), name)
    options = {"featured": None, "comparison": None, "radiological": True, "anatomy": head()}
    subject, places = Subject(seg, measure_case(seg), **options), {}
    monkeypatch.setattr(
        "fibseg.results.report.numbering.write_on",
        lambda _, place, text, *__, **___: places.update({text: place[0]}),
    )
    draw, entries = subject.illustrator, sorted(subject.tracts, key=lambda entry: entry.name)
    draw.number_view(Image.new("RGB", (800, 660)), 0, draw.painted(entries), entries)
    assert draw.view_name(0) == "From the left" and places.keys() == {"1", "2"}
    assert places["2"] < 0.4 < 0.6 < places["1"]  # seen from there, the front is on the left


def test_only_a_doubtful_tract_is_striped():
    options = {"featured": None, "comparison": None, "radiological": True, "anatomy": None}
    fine = Segmentation([np.linspace(*line(-45), 30)], method="average")
    findings = [
        Finding(status, status, "#00ff00", status, 0.7, "", Fibers([np.linspace(*line(x), 30)]))
        for status, x in (("found", 0), ("doubtful", 9))
    ]
    fine.add_findings(findings, "Find", lock=False)
    subject = Subject(fine, measure_case(fine), **options)
    sure, weak = (subject.illustrator.painted([entry])[1][:, 1] for entry in subject.tracts)
    assert np.ptp(sure) == 0 and weak.min() < weak.max() / 2
