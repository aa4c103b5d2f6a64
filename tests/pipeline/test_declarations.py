"""Options, maps and exports are declared once, and every route follows the declaration."""

import inspect
from pkgutil import resolve_name

import pytest

import fibseg
from fibseg import InputError
from fibseg.cli import run, segment, track, tracts
from fibseg.diffusion.settings import TrackingSettings
from fibseg.pipeline.recipe import OPTIONS, values_like_controls
from fibseg.results.kinds import EXPORT_KINDS
from fibseg.results.map_files import write_maps
from fibseg.results.writing import WRITING_OPTIONS
from fibseg_samples.tiny import combs, ramp


def keywords(function):
    return set(inspect.signature(function).parameters)


def flags(module):
    return {parameter.name for parameter in module.command.params}


def test_every_option_is_a_described_keyword_and_a_flag():
    declared = {*OPTIONS, *WRITING_OPTIONS}
    assert set(TrackingSettings.model_fields) <= declared
    assert declared == (keywords(fibseg.run) | keywords(fibseg.segment)) - {"dwi", "out"}
    assert declared - {"tracts"} == flags(tracts) - {"source", "out"}
    assert flags(track) == keywords(fibseg.track)
    assert flags(run) - {"sample"} <= keywords(fibseg.run)
    assert flags(segment) - {"sources"} <= keywords(fibseg.segment)
    for function in (fibseg.track, fibseg.run, fibseg.segment):
        assert keywords(function) <= set(function.__doc__.splitlines())


def test_a_keyword_of_another_command_is_refused(tmp_path):
    with pytest.raises(TypeError, match="denoise"):
        fibseg.segment(combs(), tmp_path, denoise=True)


def test_controls_must_share_denoising_but_not_the_seed():
    assert values_like_controls({"seed": 5}) == values_like_controls(None)
    assert values_like_controls({"denoise": True}) != values_like_controls(None)


def test_every_export_has_its_writer():
    assert all(callable(resolve_name(kind.writer)) for kind in EXPORT_KINDS.values())


def test_an_unknown_kind_raises(tmp_path):
    with pytest.raises(InputError, match="not 'dicom-mesh'"):
        fibseg.export(fibseg.Segmentation(combs()), tmp_path, what="dicom-mesh")
    with pytest.raises(KeyError, match="kurtosis"):
        write_maps({"kurtosis": ramp()}, tmp_path)
