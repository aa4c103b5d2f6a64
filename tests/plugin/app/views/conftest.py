import pytest

from tests.plugin.app.views.head import make_head


@pytest.fixture(autouse=True)
def unsmoothed(monkeypatch):
    """Else the smoothed picture may come between two that a test compares."""
    monkeypatch.setattr("fibseg_napari.views.view3d._SMOOTHED_BELOW_SECONDS", 0)


@pytest.fixture
def views(app):
    return app.views


@pytest.fixture
def view(workspace):
    return workspace.view


@pytest.fixture
def open_case(workspace, user, errors):
    def open_case(case):
        workspace.open_segmentation(case)
        workspace.view.show_all()
        user.settle(drawn=True)
        return case

    yield open_case
    assert not errors


@pytest.fixture
def head(open_case):
    return open_case(make_head())
