import numpy as np
import pytest
from dipy.tracking.distances import bundles_distances_mam
from dipy.tracking.streamline import set_number_of_points
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform
from sklearn.metrics import adjusted_rand_score

import fibseg
from fibseg import Fibers, Segmentation
from fibseg.tracts.clustering import neighbourhood, single
from fibseg.tracts.clustering.settings import METHODS
from fibseg.tracts.clustering.trees import average_tree
from fibseg.tracts.mcpd import distance_matrix, resample
from tests.tracts.shapes import bundles_at, same_partition, tangle

pytestmark = pytest.mark.filterwarnings("ignore:Streamlines do not have the same number")


def dipy_distances(fibers, metric, n_points=20):
    lines = set_number_of_points(list(fibers), nb_points=n_points) if n_points else list(fibers)
    return bundles_distances_mam(lines, lines, metric=metric)


@pytest.mark.parametrize("n_points", [20, None])
@pytest.mark.parametrize(
    ("method", "metric", "thresholds"), [("single", "min", (2, 3, 4)), ("average", "avg", (6, 12))]
)
def test_without_links_it_is_scipys_linkage(method, metric, thresholds, n_points):
    fibers = tangle(200)
    tree = linkage(squareform(dipy_distances(fibers, metric, n_points), checks=False), method)
    segmentation = Segmentation(fibers, method=method, min_size=1, n_points=n_points)
    for segmentation.threshold in thresholds:
        expected = fcluster(tree, segmentation.threshold, "distance")
        assert 1 < expected.max() < 200
        assert same_partition(segmentation.labels, expected)


def test_single_stays_exact_when_it_works_tile_by_tile(monkeypatch):
    monkeypatch.setattr(single, "PROTOTYPES", 10)
    monkeypatch.setattr(single, "_TILE", 30)
    monkeypatch.setattr(single, "_NEIGHBOURS", 1)
    fibers = tangle(200)
    tree = linkage(squareform(dipy_distances(fibers, "min"), checks=False), "single")
    labels = Segmentation(fibers, method="single", threshold=3, min_size=1).labels
    assert same_partition(labels, fcluster(tree, 3, "distance"))


def test_single_past_its_exact_limit_still_finds_a_short_fiber_on_a_long_one(monkeypatch):
    long = bundles_at(5 * np.arange(60), 1, spread=0)[0]
    fibers = Fibers([*long, *(line[:2] for line in long), *(line[-2:] for line in long)])
    for limit in ("PROTOTYPES", "EXACT_TREE", "_NEIGHBOURS"):
        monkeypatch.setattr(single, limit, 2)
    labels = Segmentation(fibers, method="single", threshold=2, min_size=1).labels
    assert same_partition(labels, np.arange(180) % 60)


@pytest.mark.parametrize("seed", range(5))
def test_single_with_links_is_kruskal_by_the_book(seed):
    fibers, rng = tangle(60, seed, box=12), np.random.default_rng(seed)
    ends = rng.permutation(60)[:24].reshape(12, 2).tolist()
    must, cannot, distances = ends[:3], ends[3:], dipy_distances(fibers, "min")
    cluster = np.arange(60)
    close = sorted((distances[a, b], a, b) for a, b in np.argwhere(distances < 4))
    for a, b in [*must, *(pair[1:] for pair in close)]:
        merged = np.where(cluster == cluster[b], cluster[a], cluster)
        if all(merged[i] != merged[j] for i, j in cannot):
            cluster = merged
    segmentation = Segmentation(fibers, method="single", threshold=4, min_size=1)
    segmentation.add_links([*(("must", *p) for p in must), *(("cannot", *p) for p in cannot)])
    assert same_partition(segmentation.labels, cluster)


def test_a_weight_counts_as_that_many_copies():
    matrix, copies = distance_matrix(tangle(30)), np.random.default_rng(0).integers(1, 5, 30)
    rows = np.repeat(np.arange(30), copies)
    expected = linkage(squareform(matrix[np.ix_(rows, rows)]), "average")[-29:, 2]
    assert average_tree(matrix, copies).heights == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("method", METHODS)
def test_clear_bundles_are_found_largest_first(levels, method):
    fibers, truth = bundles_at([0, 60, 120, 300], [50, 90, 50, 1])
    labels = Segmentation(fibers, method=method, min_size=5).labels
    assert (labels == np.array([1, 0, 2, -1])[truth]).mean() > (
        0.95 if method == "single" else 0.99
    )
    assert labels[-1] == -1


@pytest.mark.parametrize("method", ["average", "ensemble"])
def test_a_cannot_link_cuts_at_the_gap_and_a_must_link_joins_whole_bundles(levels, method):
    fibers, truth = bundles_at([0, 7, 100], [90, 40, 50], spread=0.7)
    segmentation = Segmentation(fibers, method=method, threshold=40, min_size=1)
    assert len(segmentation.bundles) == 2
    segmentation.cannot_link(5, 100)
    assert same_partition(segmentation.labels, truth)
    segmentation.must_link(110, 170)
    assert same_partition(segmentation.labels, truth > 0)


@pytest.mark.parametrize("method", METHODS)
def test_t_makes_bundles_finer_or_coarser_as_its_curve_says(method):
    segmentation = Segmentation(tangle(150, box=60), method=method, min_size=3)
    thresholds, found, accepted = segmentation.threshold_curve()
    assert (np.diff(found) <= 0).all() and found[0] > 3 * found[-1]
    for place in (3, 12, 30):
        segmentation.threshold, segmentation.min_size = thresholds[place], 3
        assert len(segmentation.bundles) == accepted[place]
        segmentation.min_size = 1
        assert len(segmentation.bundles) == found[place]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("count", [1, 2, 30])
def test_copies_of_one_fiber_are_one_bundle(method, count):
    segmentation = Segmentation(Fibers([tangle(1)[0]] * count), method=method)
    assert segmentation.labels.tolist() == [0] * count
    assert segmentation.confidence.tolist() == [1] * count
    assert len(segmentation.suggest(1)) == (count > 1)
    if count > 1:
        segmentation.cannot_link(0, 1)
        assert segmentation.labels[0] != segmentation.labels[1]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("first", [np.zeros((1, 3)), np.eye(3) * 1e14 + 1e20], ids=["point", "far"])
def test_unusable_fibers_are_outliers_and_keep_the_numbers(method, first):
    good, truth = bundles_at([0, 60], [20, 10])
    bad = [first, np.ones((5, 3)), good[0] * np.nan, np.empty((0, 3))]
    with pytest.warns(fibseg.FibsegWarning, match="4 of 34 fibers"):
        segmentation = Segmentation([*bad, *good], method=method, threshold=10, min_size=1)
    assert segmentation.labels.tolist() == [-1] * 4 + truth.tolist()
    assert min(min(pair) for pair in segmentation.suggest(9)) >= 4
    with pytest.raises(fibseg.InputError, match="fiber 2 is not a curve"):
        segmentation.must_link(2, 9)
    segmentation.cannot_link(2, 9)
    segmentation.must_link(4, 33)
    assert segmentation.labels.tolist() == [-1] * 4 + [0] * 30


@pytest.mark.parametrize("consensus", [m for m in fibseg.ensemble.methods() if m != "hgpa"])
def test_any_consensus_function_serves(consensus):
    fibers, truth = bundles_at([0, 60, 120], [20, 20, 20])
    segmentation = Segmentation(fibers, method="ensemble", consensus=consensus, min_size=1)
    assert segmentation.consensus == consensus
    assert same_partition(segmentation.labels, truth)


@pytest.mark.parametrize("method", METHODS)
def test_a_fiber_between_two_bundles_is_less_sure(method):
    fibers, _ = bundles_at([0, 16, 8], [30, 30, 1], spread=0.5)
    threshold = 3 if method == "single" else 11
    confidence = Segmentation(fibers, method=method, threshold=threshold).confidence
    assert 0 <= confidence[-1] < np.median(confidence) <= 1


def test_the_members_can_be_combined_from_outside(levels):
    fibers, truth = bundles_at([0, 60, 120], [70, 60, 50])
    segmentation = Segmentation(fibers)
    segmentation.must_link(71, 179)
    table = segmentation.ensemble_members()
    assert table.partitions.shape == (len(table.prototypes), len(table.names))
    assert table.prototypes[table.links.must[0]].tolist() in ([71, 179], [179, 71])
    labels = fibseg.ensemble.consensus(
        table.partitions, "eac-al", n_clusters=2, must_link=table.links.must
    )
    assert same_partition(table.spread(labels), truth > 0)


def test_prototypes_stay_close_to_the_exact_tree_on_an_atlas(data, monkeypatch):
    monkeypatch.setattr(neighbourhood, "PROTOTYPES", 1_200)
    fibers = fibseg.load_fibers(data / "bundles/hcp842/fibers.tck").take(np.arange(0, 20_000, 10))
    segmentation = Segmentation(fibers, method="average", min_size=1)
    matrix = distance_matrix(resample(fibers, 20))
    exact = fcluster(linkage(squareform(matrix), "average"), 12, "distance")
    assert adjusted_rand_score(exact, segmentation.labels) > 0.85
