from fibseg.study.summary.outlying import find_outlying, of_named_bundles, whole_brain


def figures(fa, cst=100):
    rows = [
        {"bundle": 0, "name": "", "fibers": 900 - cst, "fa_mean": fa},
        {"bundle": 1, "name": "CST", "fibers": cst, "fa_mean": None},
        {"bundle": -1, "name": "outliers", "fibers": 100, "fa_mean": fa},
    ]
    return whole_brain(rows) | of_named_bundles(rows)


def test_only_what_differs_much_stands_out():
    scans = {"a": figures(0.45), "b": figures(0.45), "c": figures(0.45), "near": figures(0.46, 110)}
    far = find_outlying(scans | {"low": figures(0.3), "thin": figures(0.45, 20)})
    assert {name: [figure.title for figure in found] for name, found in far.items() if found} == {
        "low": ["FA"],
        "thin": ["CST: fibers"],
    }


def test_three_scans_are_too_few_to_judge():
    far = find_outlying({"a": figures(0.45), "b": figures(0.45), "c": figures(0.1)})
    assert not any(far.values())
