import inspect
import re

import pytest

import fibseg
from fibseg import InputError, Segmentation
from fibseg.cli.batch import command
from fibseg.diffusion.settings import TrackingSettings
from fibseg.study.running.options import StudyOptions
from fibseg.study.settings import resolve_settings, save_settings
from fibseg.tracts.clustering.settings import SETTING_NAMES


def test_what_the_app_exports_is_read_back(tmp_path):
    tracking = TrackingSettings(fibers=7, denoise=True).model_dump()
    case = Segmentation([[(0, 0, 0), (1, 0, 0)]], method="average", threshold=9, n_points=None)
    save_settings(tmp_path / "s.toml", tracking=tracking, segmentation=case.settings)
    read = resolve_settings(tmp_path / "s.toml", {})
    assert read["segmentation"] == case.settings
    assert TrackingSettings(**read["tracking"]).model_dump() == tracking
    assert "fa_stop" not in read["tracking"]  # at its default it must not act on named tracts


def test_flags_win_and_another_method_brings_its_own_threshold(tmp_path):
    lines = ["[tracking]", "fa-stop = 0.3", "fibers = 5", "[segmentation]", 'method = "average"']
    text = "\ufeff" + "\r\n".join([*lines, "threshold = 9"])
    (tmp_path / "s.toml").write_bytes(text.encode())
    read = resolve_settings(tmp_path / "s.toml", {"fibers": 6, "method": "single"})
    assert (read["tracking"]["fa_stop"], read["tracking"]["fibers"]) == (0.3, 6)
    assert (read["segmentation"]["distance"], read["segmentation"]["threshold"]) == ("min", None)


def test_the_function_names_and_describes_every_setting_and_flag():
    takes = inspect.signature(fibseg.batch).parameters
    flags = {option.name.removeprefix("no_") for option in command.params}
    assert {*TrackingSettings.model_fields, *SETTING_NAMES, *StudyOptions.model_fields} <= flags
    assert flags == set(takes) <= set(re.findall(r"\w+", fibseg.batch.__doc__))


def test_stating_a_default_changes_nothing():
    assert resolve_settings(None, {"step": 1, "min_size": 0.005}) == resolve_settings(None, {})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("fibers = 5", "must stand under"),
        ("[tracking]\nfibres = 5", "'fibres' is no tracking setting"),
        ("[segmentation]\nT = 5", "'T' is no segmentation setting"),
        ('[segmentation]\nthreshold = "5"', "threshold must be a number"),
        ("[tracking]\nstep = 0,5", "Expected newline.*line 2"),
        ("[tracking]\nstep = 1\nstep = 2\n", "Cannot overwrite a value.*line 3"),
        ("[tracking]\nfa_stop = 0.2\nfa-stop = 0.3", "'fa_stop' and 'fa-stop' are one setting"),
    ],
)
def test_refusals(tmp_path, text, cause):
    (tmp_path / "s.toml").write_text(text)
    with pytest.raises(InputError, match=f"s.toml: .*{cause}"):
        resolve_settings(tmp_path / "s.toml", {})
