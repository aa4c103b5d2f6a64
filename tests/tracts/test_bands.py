import numpy as np
import pytest
from scipy import ndimage, stats

from fibseg.tracts.bands import Stretch, bands_of


def people(random, count, tails=None):
    """Smooth profiles about an FA of 0.5, with an offset for each person."""
    noise = random.standard_t(tails, (count, 100)) if tails else random.normal(size=(count, 100))
    return 0.5 + 0.03 * ndimage.gaussian_filter1d(noise, 2) + 0.01 * random.normal(size=(count, 1))


@pytest.mark.parametrize(("count", "tails"), [(11, None), (31, None), (31, 4)])
def test_at_most_one_healthy_tract_in_twenty_is_marked(count, tails):
    random, alarms = np.random.default_rng(0), []
    for _ in range(600 // count):
        maps = {name: people(random, count, tails) for name in ("fa", "md")}
        for one in range(count):
            others = {name: np.delete(values, one, axis=0) for name, values in maps.items()}
            bands = bands_of({name: values[one] for name, values in maps.items()}, others)
            alarms.append(any(band.stretches for band in bands.values()))
    assert np.mean(alarms) <= 0.05


def test_a_drop_is_marked_where_it_is_and_the_band_is_students():
    patient, *controls = people(np.random.default_rng(1), 21)
    patient[40:53] -= 0.15
    patient[70] += 0.15
    band = bands_of({"fa": patient}, {"fa": np.array(controls)})["fa"]
    assert band.stretches == (Stretch(40, 52, "below"), Stretch(70, 70, "above"))
    assert (
        band.text == "below the controls at positions 40 to 52; above the controls at position 70"
    )
    assert band.reversed().stretches[1] == Stretch(47, 59, "below")
    # Where neighbours do not vary together, the correction is Bonferroni's.
    controls = np.random.default_rng(1).uniform(0.4, 0.6, (20, 100))
    band = bands_of({"fa": patient}, {"fa": controls})["fa"]
    scale = np.std(controls, axis=0, ddof=1) * np.sqrt(1 + 1 / 20)
    expected = stats.t.interval(1 - 0.05 / 100, 19, np.mean(controls, axis=0), scale)
    np.testing.assert_allclose((band.low, band.high), expected)


def test_positions_that_too_few_controls_reach_have_no_band():
    patient, *controls = people(np.random.default_rng(2), 12)
    controls = np.array(controls)
    controls[:2, :10], patient[:10] = np.nan, 0
    band = bands_of({"fa": patient}, {"fa": controls})["fa"]
    assert np.isnan(band.low).tolist() == [True] * 10 + [False] * 90
    assert not band.stretches
    assert not bands_of({"fa": patient}, {"fa": controls[:9]})


def test_the_band_allows_for_age_as_a_regression_does():
    random = np.random.default_rng(3)
    ages = np.r_[25, random.uniform(20, 80, 30)]
    patient, *controls = people(random, 31) - 0.002 * (ages[:, None] - 50)
    patient[40:50] -= 0.07
    plain, band = (
        bands_of({"fa": patient}, {"fa": np.array(controls)}, older_by)["fa"]
        for older_by in (None, ages[1:] - ages[0])
    )
    assert not plain.stretches  # the ages' spread hides the drop
    assert band.stretches and all(40 <= first <= last < 50 for first, last, _ in band.stretches)
    widenings = []
    for position, values in enumerate(np.transpose(controls)):
        fit = stats.linregress(ages[1:] - ages[0], values)
        residuals = values - fit.intercept - fit.slope * (ages[1:] - ages[0])
        scale = np.sqrt(residuals @ residuals / 28 + fit.intercept_stderr**2)
        assert band.mean[position] == pytest.approx(fit.intercept, 1e-5)
        widenings.append(
            (band.high[position] - fit.intercept) / stats.t.isf(0.025 / 100, 28) / scale
        )
    assert np.ptp(widenings) < 1e-3 and 0.9 < widenings[0] < 1.1  # one factor for all


def test_few_healthy_tracts_are_marked_at_any_age():
    random, alarms = np.random.default_rng(4), []
    for _ in range(400):
        ages = np.r_[random.uniform(10, 90), random.uniform(30, 60, 12)]
        patient, *controls = people(random, 13) - 0.002 * ages[:, None]
        band = bands_of({"fa": patient}, {"fa": np.array(controls)}, ages[1:] - ages[0])["fa"]
        alarms.append(bool(band.stretches))
    assert np.mean(alarms) <= 0.05
