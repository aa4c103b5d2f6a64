import pytest

from fibseg import InputError
from fibseg.study.finding.entries import StudyEntry
from fibseg.study.finding.participants import read_participants
from fibseg.study.verdicts import load_verdicts, take_in_verdicts, verdict_files


@pytest.mark.parametrize(
    ("time", "holds"),
    [
        ("2026-03-30T09:00:00.000Z", "accepted"),
        ("2026-03-30 10:30+02:00", "accepted"),
        ("30.03.2026 09:00", "accepted"),
        ("2026-03-30 11:00", "rejected"),
    ],
)
def test_the_later_verdict_holds_and_a_note_stays(tmp_path, time, holds):
    header = "scan,tract,verdict,time,note\n"
    (tmp_path / "verdicts.csv").write_text(f"{header}sub-1,AF,rejected,{time},thin\n")
    (tmp_path / "verdicts (1).csv").write_text(f"{header}sub-1,AF,accepted,2026-03-30T10:00Z,\n")
    take_in_verdicts(tmp_path, verdict_files(tmp_path))
    (row,) = load_verdicts([tmp_path / "verdicts.csv"]).values()
    assert (row["verdict"], row["note"]) == (holds, "thin")


def test_participants_as_a_spreadsheet_saves_them(tmp_path):
    file = tmp_path / "participants.tsv"
    entries = [StudyEntry(name, tmp_path) for name in ("sub-007_ses-a", "sub-007_ses-b")]
    file.write_text("Participant ID;session_id;site\r\n7;a;Köln\r\n7;ses-b;n/a\r\n", "utf-8-sig")
    assert [row[2] for row in read_participants(tmp_path, entries).rows.values()] == ["Köln", ""]
    file.write_text("participant_id\tage\nsub-007\t3\n007\t4\n")
    with pytest.raises(InputError, match="row 3 has an earlier one's id"):
        read_participants(tmp_path, entries)
