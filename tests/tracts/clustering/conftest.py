import pytest

from fibseg.tracts.clustering import neighbourhood, single


# Outside a class this scope is one test, with all of its generated examples.
@pytest.fixture(scope="class", params=["exact", "sampled"])
def levels(request):
    """Run a test as it is, and with limits so low that a few hundred fibers count as many."""
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "sampled":
            patch.setattr(neighbourhood, "PROTOTYPES", 40)
            patch.setattr(neighbourhood, "CORE", 90)
            patch.setattr(single, "PROTOTYPES", 40)
            patch.setattr(single, "EXACT_TREE", 90)
        yield
