"""Telling the columns of participants.tsv that could say who someone is."""

import re
import unicodedata
from collections.abc import Collection, Sequence

# Titles are compared without accents and in lower case. These may be any part of one.
_PARTS = re.compile(
    r"surname|forename|(first|last|full|given|family|middle|maiden|nick|vor|nach|pat\w*)name"
    r"|initial[se]|(?<!at )birth(?!.?(weight|order|length))"
    r"|geburt|naissance|nacimiento|nascita|geboorte"
    r"|ad+res+e?|street|strasse|postcode|postal|zip.?code|phone|telefon|e.?mail|insur|passport"
    r"|accession|social.?sec|medical.?rec|(acq|scan).?(time|date)|datum"
)
_WORDS = {"dob", "yob", "born", "date", "fecha", "mrn", "ssn", "nhs", "bsn", "zip", "plz", "uid"}
_WORDS |= {"tel", "mobile", "city", "town", "contact", "prenom", "apellido", "apellidos", "cognome"}
_WORDS |= {"note", "notes", "comment", "comments", "remarks"}  # free text may hold anything
_NAMES = {"name", "names", "nom", "nombre", "nome", "naam", "nazwisko", "imie"}
_NAMES |= {"имя", "фамилия", "фио", "姓名", "氏名"}
_NUMBERS = {"id", "no", "nr", "num", "number", "identifier"}
_PEOPLE = {"patient", "pat", "hospital", "record", "chart", "case", "national", "personal"}
_OF_MANY = {"group", "diagnosis", "dx", "sex", "gender", "handedness", "hand", "site", "scanner"}
_OF_MANY |= {"cohort", "study", "protocol", "drug", "treatment", "condition", "arm", "session"}

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_TELLING_CELL = re.compile(
    r"\b\d{4}([-/.])\d\d?\1\d\d?(?!\d)|\b\d\d?([-/.]) ?\d\d?\2 ?(\d\d|\d{4})\b"  # dates
    rf"|\b\d\d?[-. ]*{_MONTH}[-, ]*\d\d+|\b{_MONTH} \d\d?,? \d{{4}}"
    r"|(?<![\d.,])(19|20)\d\d(0\d|1[0-2])[0-3]\d(?![\d.,])"
    r"|\S@\S+\.\w|\w\^\w"  # an e-mail address, or a name as DICOM writes it
    r"|^\+?[ ()/-]*(\d[ ()/-]*){8,}$",  # a telephone's, an insurer's or a record's number
    re.IGNORECASE,
)
_FULL_NAME = re.compile(r"[^\W\d_][^\W\d_'.-]*([ ,'.-]+[^\W\d_]+)+\.?")
_NUMBER = re.compile(r"[-+<>]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?%?")
_FEWEST_PEOPLE = 4  # among fewer, all may differ in a category by chance


def identifies(title: str, people: Sequence[Collection[str]], known: Collection[str]) -> bool:
    """Judge a column by its title and by each person's cells.

    ``known`` holds the words of the patients' names and ids in the study's DICOM.
    """
    words = words_of(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", title))
    is_of_many = bool(_OF_MANY.intersection(words))
    if _PARTS.search(" ".join(words)) or _WORDS.intersection(words) or "".join(words) in _WORDS:
        return True
    is_number = _NUMBERS.intersection(words) and _PEOPLE.intersection(words)
    is_name = _NAMES.intersection(words) and not is_of_many
    if is_name or is_number or "".join(words) in ("patientid", "patid", "patient"):
        return True
    cells = [cell for own in people for cell in own if cell]
    if any(_TELLING_CELL.search(cell) for cell in cells):
        return True
    if is_of_many:
        return False
    texts = [cell for cell in cells if not _NUMBER.fullmatch(cell)]
    if any(cell in known for cell in cells) or any(w in known for t in texts for w in words_of(t)):
        return True
    # Text that hardly two people share sorts nobody into a group, and may be a name or a code.
    if 2 * len(texts) <= len(cells) or len(set(texts)) <= 0.8 * len(texts):
        return False
    return len(texts) >= _FEWEST_PEOPLE or all(_is_full_name(text) for text in texts)


def words_of(text: str) -> list[str]:
    plain = unicodedata.normalize("NFKD", text.casefold())
    return re.findall(r"[^\W_]+", "".join(c for c in plain if not unicodedata.combining(c)))


def _is_full_name(text: str) -> bool:
    return bool(_FULL_NAME.fullmatch(text)) and text.split()[-1][0].isupper()
