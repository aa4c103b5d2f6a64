import pytest
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from fibseg.ensemble import ConsensusClustering

pytestmark = pytest.mark.filterwarnings("ignore::fibseg.FibsegWarning")


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learn_accepts_it():
    results = check_estimator(ConsensusClustering(n_partitions=6))
    assert sum(result["status"] == "passed" for result in results) > 35


def test_it_finds_the_number_of_clusters():
    X, truth = make_blobs(300, centers=[[0, 0], [8, 0], [0, 8]], random_state=0)
    assert adjusted_rand_score(truth, ConsensusClustering(n_partitions=20).fit_predict(X)) == 1


def test_in_a_pipeline_with_links():
    X, truth = make_blobs(90, centers=[[0, 0], [9, 0], [0, 9]], shuffle=False, random_state=0)
    model = ConsensusClustering(3, n_partitions=10, generation={"max_clusters": 4})
    assert adjusted_rand_score(truth, make_pipeline(StandardScaler(), model).fit_predict(X)) == 1
    assert model.partitions_.shape == (90, 10)
    assert model.partitions_.max() <= 3
    assert model.method_ in model.reason_
    labels = model.fit_predict(X, must_link=[(0, 89)], cannot_link=[(1, 2)])
    assert labels[0] == labels[89]
    assert labels[1] != labels[2]
    assert model.n_clusters_ == 3
