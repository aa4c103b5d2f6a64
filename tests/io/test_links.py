import pytest

from fibseg import InputError, LinkConflict
from fibseg.data.links import Links
from fibseg.io.links import load_links, save_links

LINKS = Links([("must", 1, 2), ("cannot", 2, 30)])
HEADER = "kind,fiber_a,fiber_b\n"


def load(tmp_path, text):
    (tmp_path / "links.csv").write_bytes(text.encode())
    return load_links(tmp_path / "links.csv", 100)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffKind;Fiber A;Fiber B\r\nMUST;1;2\r\n;;\r\nCannot-link;30;2\r\n",
        "Links, patient 3\n\nfiber_b,note,kind,fiber_a\n2,arcuate,must,1\n30.0,,cannot,2\n",
        "must,1,2\ncannot,2,30\nmust,2,1",
        f"{HEADER}must,1,2\n{HEADER}cannot,2,30",
    ],
)
def test_links_as_people_save_them(tmp_path, text):
    assert load(tmp_path, text) == LINKS


def test_a_space_marks_thousands(tmp_path):
    (tmp_path / "links.csv").write_text(HEADER + "must,1\u00a0200,3’000", "utf-8")
    assert load_links(tmp_path / "links.csv", 5000) == Links([("must", 1200, 3000)])


@pytest.mark.parametrize("links", [LINKS, Links()])
def test_round_trip(tmp_path, links):
    save_links(links, tmp_path / "links.csv")
    assert load_links(tmp_path / "links.csv", 31) == links


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "must,1,100\nmust,1,2\nmust,-1,2", "rows 2, 4: there is no fiber 100"),
        (HEADER + "maybe,1,2", "row 2: the kind"),
        (HEADER + "must,1", "row 2: '' is not"),
        (HEADER + "must,1.000,2", "row 2: '1.000' is not"),
        (HEADER + "must,1,030,2", "row 2: has more cells"),
        ("kind,fiber_a,fiber_a\nmust,1,2", "needs a header"),
        ("", "needs a header"),
    ],
)
def test_refusals_name_the_rows(tmp_path, text, message):
    with pytest.raises(InputError, match=f"links.csv: {message}"):
        load(tmp_path, text)


def test_a_contradiction_names_the_rows_of_its_ring(tmp_path):
    with pytest.raises(LinkConflict, match="rows 2, 5, 6: "):
        load(tmp_path, HEADER + "must,1,2\nmust,8,9\n\ncannot,3,1\nmust,2,3\n")
