import numpy as np
import pytest
from nibabel.affines import apply_affine, from_matvec

import fibseg
from fibseg._base.errors import MissingFact
from fibseg.io.images import save_volume
from fibseg.io.points import load_points
from fibseg_samples.tiny import combs

POINTS = [[-35.5, 2, 10], [-33, -1.5, 20]]
SHIFT = from_matvec(np.eye(3), (5, 0, 0))
TABLES = {
    "plain": ("-35.5,2,10\n-33,-1.5,20", "RAS"),
    "numbered": ("1 35.5 -2 10\n2 33 1.5 20", "LPS"),
    "labelled": ("APB,-35.5,2,10\nFDI,-33,-1.5,20", "ras"),
    "spreadsheet": (
        "\ufeffHand;;;\r\nNr;Z (mm);Y (mm);X (mm)\r\n7;10;2;−35,5\r\n9;20;-1,5;-33\r\n",
        "RAS",
    ),
    "units": ("name,PosX,PosY,PosZ\n,mm,mm,mm\na,-35.5,2,10\nb,-,-,-\nc,-33,-1.5,20", "RAS"),
    "R": ('"x" "y" "z"\n"1" -35.5 2 10\n"2" -33 -1.5 20', "RAS"),
    "titles": ("x_lps,y_lps,z_lps\n35.5,-2,10\n33,1.5,20", None),
    "Slicer": ("label,l,p,s,defined\nF-1,35.5,-2,10,1\nF-2,33,1.5,20,1", None),
    "fcsv": (
        "# Markups fiducial file version = 4.10\n# CoordinateSystem = 0\n"
        "# columns = id,x,y,z,ow,ox,oy,oz,label\nn0,-35.5,2,10,0,0,0,1,A\nn1,-33,-1.5,20,0,0,0,1,B",
        None,
    ),
    "comments": (
        "# Coordinate system: LPS\n# Sample Name\tIndex\tLoc. X\tLoc. Y\tLoc. Z\tm0n0\n"
        "Sample 1\t1\t35.5\t-2\t10\t0.3\nSample 2\t2\t33\t1.5\t20\t0.1",
        None,
    ),
}


@pytest.fixture
def table(tmp_path):
    def write(text):
        (tmp_path / "points.csv").write_bytes(text.encode())
        return tmp_path / "points.csv"

    return write


@pytest.fixture
def case():
    """The head lay 5 mm further left for the T1."""
    case = fibseg.Segmentation(combs())
    case.add_image(fibseg.Volume(np.ones((110, 30, 50)), from_matvec(np.eye(3), (-60, -15, -9))))
    case.align("anatomy", matrix=SHIFT)
    return case


@pytest.mark.parametrize("form", TABLES)
def test_a_table_gives_the_same_points_however_it_was_saved(form, table):
    text, axes = TABLES[form]
    assert load_points(table(text), axes=axes).tolist() == POINTS
    if axes:
        with pytest.raises(MissingFact, match="right or left"):
            load_points(table(text))


def test_the_columns_and_the_responses_that_count_are_asked_for(table):
    header = "Coil x,Coil y,Coil z,EF x,EF y,EF z,APB (µV),APB latency\n"
    path = table(header + "0,0,90,-35.5,2,10,310,21\n0,0,91,9,9,9,12,60\n0,0,92,-33,-1.5,20,50,22")
    with pytest.raises(MissingFact) as asked:
        load_points(path, axes="RAS")
    given = {"axes": "RAS", **asked.value.answers["EF x, EF y, EF z"]}
    with pytest.raises(MissingFact, match="response"):
        load_points(path, **given)
    assert load_points(path, **given, least_response=50).tolist() == POINTS
    assert len(load_points(path, **given, least_response=0)) == 3
    rows = "-35,5;2;10;60;1.250\n9;9;9;60;1,250\n-33;-1,5;20;60;50"
    path = table("R;A;S;Stimulator amplitude;MEP\n" + rows)
    assert load_points(path, least_response=50).tolist() == POINTS
    path = table("R,A,S,Response\n-35.5,2,10,Yes\n9,9,9,no\n-33,-1.5,20,yes")
    assert load_points(path, least_response=1).tolist() == POINTS


@pytest.mark.parametrize(
    "text, message",
    [
        ("", "0 rows"),
        ("x,y,z", "no point"),
        ("MNI x,MNI y,MNI z\n1,2,3", "'mni'"),
        ("x (voxel),y (voxel),z (voxel)\n1,2,3", "'voxel'"),
        ("i,j,k\n1,2,3", "titles x, y and z"),
        ("3,1,2,5\n7,1,2,5", "titles x, y and z"),
        ("x,y,z\n1,2,3\n4,five,6", "row 3"),
        ("l,p,s\n1,2,3", "are LPS, not RAS"),
        ("x,y,z\n0,0,0\n0,0,9e9", "one head"),
        ("x,y,z\n-35,0,90", "from the brain"),
    ],
)
def test_a_table_that_would_mislead_is_refused(text, message, table, case):
    with pytest.raises(fibseg.InputError, match=message):
        case.add_points(table(text), recorded_on="anatomy", axes="RAS")
    assert not case.regions


def test_points_move_with_the_image_that_they_were_recorded_on(case, table):
    path = table("l,p,s\n44,0,10\n44,0,20")
    with pytest.raises(MissingFact, match="which image"):
        case.add_points(path)
    case.add_points(path, recorded_on="anatomy", radius=2)
    assert fibseg.select(case.fibers, case.regions).tolist() == [0, 1, 2, 3]
    case.align("anatomy", matrix=SHIFT @ SHIFT)
    assert fibseg.select(case.fibers, case.regions).tolist() == [4, 5, 6, 7, 8]


def test_a_blob_is_the_one_clicked_and_moves_with_the_anatomy(case):
    affine = from_matvec(np.diag([-3.0, 3, 3]), (48.4, -9, 0))
    places = apply_affine(affine, np.moveaxis(np.indices((36, 7, 11)), 0, -1))
    hand, foot = (np.linalg.norm(places - (x, 0, 15), axis=-1) for x in (-41.6, 36.4))
    values = fibseg.Volume(np.where(foot < 7, -5, (8 - hand).clip(0)), affine)
    with pytest.raises(MissingFact, match="unknown"):
        case.add_activation(values)
    role = case.add_activation(values, registered_to="anatomy")
    blob = case.add_blob(role, (-36, 0, 15), 4.5).shape
    assert blob.data.sum() == 7 * 27  # a voxel of 3 mm, and its six neighbours
    assert np.allclose(blob.grid.to_world(np.argwhere(blob.data)).mean(0), (-36.6, 0, 15), atol=0.5)
    with pytest.raises(fibseg.InputError, match="does not reach 4"):
        case.add_blob(role, (41, 0, 15), 4.5)
    case.undo()
    case.add_blob(role, (41, 0, 15), -3)
    assert fibseg.select(case.fibers, case.regions).tolist() == list(range(18, 24))
    case.align("anatomy", matrix=np.linalg.inv(SHIFT))
    assert not len(fibseg.select(case.fibers, case.regions))


def test_an_anonymous_case_forgets_the_name_of_a_map_s_file(case, tmp_path):
    save_volume(fibseg.Volume(np.ones((5, 5, 5)), np.diag([3, 3, 3, 1])), tmp_path / "Doe_hand.nii")
    assert "Doe" in case.add_activation(tmp_path / "Doe_hand.nii", registered_to="anatomy")
    case.make_anonymous()
    assert sorted(case.image_roles) == ["anatomy", "fmri_hand"]
