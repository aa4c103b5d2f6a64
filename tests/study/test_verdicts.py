import json
import os

import pytest

from fibseg import FibsegWarning, InputError
from fibseg.study.finding.entries import DicomScan, StudyEntry
from fibseg.study.finding.participants import read_participants
from fibseg.study.verdicts import join_verdicts

pytestmark = pytest.mark.filterwarnings("error::fibseg.FibsegWarning")

HEADER, TIME = "scan,tract,verdict,time,seen,note\n", "2026-03-30T10:00:17.123Z"


def saved(file, verdict, time=TIME, seen="", note=""):
    """Each file is younger than the last, whatever the clock of the file system can tell."""
    last = max((other.stat().st_mtime for other in file.parent.iterdir()), default=0)
    file.write_text(f"{HEADER}sub-1,AF,{verdict},{time},{seen},{note}\n")
    os.utime(file, (last + 1, last + 1))
    return file


def holding(out, given=None):
    join_verdicts(out, given).store(out)
    (row,) = join_verdicts(out).rows.values()
    return row["verdict"], row["note"]


@pytest.mark.parametrize("name", ["given.csv", "verdicts (1).csv"])
@pytest.mark.parametrize(
    "time", ["", TIME, "2026-03-30 10:00", "30.03.2026 09:00", "2026-03-30 13:00+02:00"]
)
def test_an_edited_or_hand_written_verdict_holds_and_a_note_stays(tmp_path, name, time):
    saved(tmp_path / "verdicts.csv", "accepted", note="thin")
    file = saved(tmp_path / name, "rejected", time)
    assert holding(tmp_path, file if name == "given.csv" else None) == ("rejected", "thin")


def test_an_older_verdict_does_not_hold_and_that_is_said(tmp_path):
    saved(tmp_path / "verdicts.csv", "accepted")
    older = saved(tmp_path / "given.csv", "rejected", "2026-03-30 10:30+02:00")
    with pytest.warns(FibsegWarning, match="1 of its verdicts are older .* 'sub-1 AF'"):
        assert holding(tmp_path, older) == ("accepted", "")


def test_a_download_that_was_taken_in_never_undoes_a_later_edit(tmp_path):
    download = saved(tmp_path / "verdicts (1).csv", "accepted")
    taken = list(join_verdicts(tmp_path).files.values())
    (tmp_path / "provenance.json").write_text(json.dumps({"verdict_files": taken}))
    saved(tmp_path / "verdicts.csv", "rejected")
    saved(download, "accepted")  # as when the folder is copied
    assert holding(tmp_path) == ("rejected", "")


def test_the_page_can_delete_a_note(tmp_path):
    saved(tmp_path / "verdicts.csv", "rejected", note="thin")
    later = saved(tmp_path / "given.csv", "rejected", "2026-04-01T00:00Z", seen="v1")
    assert holding(tmp_path, later) == ("rejected", "")


TELLING = {
    "Name": "a b a b",
    "Geburtsdatum": "1 2 3 4",
    "dateOfBirth": "1 2 3 4",
    "D.O.B.": "1 2 3 4",
    "Prénom": "a b a b",
    "PatientID": "1 2 3 4",
    "who": "Ada_Byron Jan_Nowak Li_Wei José_Díaz",
    "code": "AB JN LW JD",
    "first": "Zofia Jan Zofia Jan",
    "seen": "03.04.2021 n/a n/a n/a",
    "when": "19610403 n/a n/a n/a",
    "session_label": "ses-20230101 n/a n/a n/a",
    "reach": "a@b.org n/a n/a n/a",
}
HARMLESS = {
    "age": "31 45,5 52 89+",
    "sex": "F M F M",
    "group": "Healthy_Control Multiple_Sclerosis a b",
    "site_name": "Bonn Köln Bonn Köln",
    "birth_weight": "3100 2900 3333 4000",
    "sex_at_birth": "F M F M",
    "icv": "1450211 1390100 1500000 1288000",
    "idh": "mutant wild_type mutant mutant",
    "updated_score": "0.123456789 -1 2 3",
}


def test_columns_that_identify_are_left_out_unless_they_are_asked_for(tmp_path):
    columns = {"participant_id": "1 2 3 4"} | TELLING | HARMLESS
    rows = zip(*(cells.split() for cells in columns.values()), strict=True)
    lines = ["\t".join(columns), *("\t".join(row).replace("_", " ") for row in rows)]
    (tmp_path / "participants.tsv").write_text("\n".join(lines), "utf-8")
    scan = DicomScan("1", identity=("Kowalska, Zofia", "MRN7", ""))
    entries = [StudyEntry("sub-1", tmp_path, dicom=scan)]
    with pytest.warns(FibsegWarning, match="left out: Name, Geburtsdatum, .*, reach; --keep-col"):
        kept = read_participants(tmp_path, entries, keep=["CODE"]).columns
    assert kept == ["participant_id", "code", *HARMLESS]
    assert read_participants(tmp_path, entries, anonymous=False).columns == list(columns)
    with pytest.raises(InputError, match="has no column 'height' to keep"):
        read_participants(tmp_path, entries, keep=["height"])


def test_participants_as_a_spreadsheet_saves_them(tmp_path):
    file = tmp_path / "participants.tsv"
    entries = [StudyEntry(name, tmp_path) for name in ("sub-007_ses-a", "sub-007_ses-b")]
    file.write_text("Participant ID;session_id;site\r\n7;a;Köln\r\n7;ses-b;n/a\r\n", "utf-8-sig")
    assert [row[2] for row in read_participants(tmp_path, entries).rows.values()] == ["Köln", ""]
    file.write_text("participant_id\tage\nsub-007\t3\n007\t4\n")
    with pytest.raises(InputError, match="row 3 has an earlier one's id"):
        read_participants(tmp_path, entries)
