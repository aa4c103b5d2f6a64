import doctest
import sys

import pytest

from fibseg import FibsegWarning, InputError, ensemble
from fibseg.ensemble.registry import _registry

MODULE = '''
def column(partitions, *, which=0):
    """Return one partition."""
    return partitions[:, which]

def careless(partitions, *, n_clusters, must_link, cannot_link):
    return partitions[:, 0] % n_clusters

def short(partitions, *, X):
    return partitions[1:, 0]
'''
POINTS = """
[fibseg.consensus]
column = other_methods:column
careless = other_methods:careless
short = other_methods:short
boem = other_methods:column
absent = other_methods:absent
"""
PARTITIONS = [[0, 0], [0, 1], [0, 1], [1, 1]]


@pytest.fixture
def other_package(tmp_path, monkeypatch):
    """A package as pip would leave it, found through its real entry points."""
    info = tmp_path / "other_methods-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: other-methods\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(POINTS)
    (tmp_path / "other_methods.py").write_text(MODULE)
    monkeypatch.syspath_prepend(tmp_path)
    _registry.cache_clear()
    with pytest.warns(FibsegWarning) as caught:
        ensemble.methods()
    yield [str(warning.message) for warning in caught]
    _registry.cache_clear()
    del sys.modules["other_methods"]


def test_another_package_adds_a_method(other_package):
    assert ensemble.methods()[-4:] == ["auto", "careless", "column", "short"]
    method = ensemble.describe("column")
    assert method.summary == "Return one partition."
    assert [(one.name, one.type, one.default) for one in method.options] == [("which", int, 0)]
    assert ensemble.consensus(PARTITIONS, "column", which=1).tolist() == [1, 0, 0, 0]


def test_a_broken_or_clashing_entry_is_only_a_warning(other_package):
    assert "'absent'" in other_package[0]
    assert "name taken" in other_package[1]
    assert ensemble.describe("boem").takes_links


@pytest.mark.parametrize(
    ("method", "given", "message"),
    [
        ("column", {"weights": [1, 2]}, "cannot take weights"),
        ("column", {"n_clusters": 2}, "cannot take n_clusters"),
        ("column", {"must_link": [(0, 1)]}, "cannot take links"),
        ("careless", {}, "needs the number of clusters"),
        ("careless", {"n_clusters": 2, "cannot_link": [(0, 1)]}, r"breaks cannot-link\(0, 1\)"),
        ("short", {}, "needs the data table"),
        ("short", {"X": PARTITIONS}, "3 labels for 4 objects"),
    ],
)
def test_its_signature_and_its_result_are_checked(other_package, method, given, message):
    with pytest.raises(InputError, match=message):
        ensemble.consensus(PARTITIONS, method, **given)


@pytest.mark.parametrize("name", ensemble.__all__)
def test_every_public_name_has_an_example(name):
    assert doctest.DocTestFinder().find(getattr(ensemble, name), name)[0].examples
