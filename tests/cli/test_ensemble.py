import csv
import os

import nibabel as nib
import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

from fibseg import ensemble

RNG = np.random.default_rng(0)
TRUTH = np.repeat([0, 1, 2], [20, 12, 8])
NOISY = np.where(RNG.random((40, 9)) < 0.15, RNG.integers(3, size=(40, 9)), TRUTH[:, None])


def labels_in(path):
    assert path.read_text().startswith("object,label,stability")
    return np.loadtxt(path, int, delimiter=",", skiprows=1, usecols=1)


def printed(outcome, name):
    assert outcome.status == 0, outcome.err
    (line,) = (line for line in outcome.out.splitlines() if line.strip().startswith(name))
    return float(line.split()[-1].replace(",", ""))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savetxt("p.csv", NOISY, "%d", ",")
    return tmp_path


@pytest.mark.parametrize("name", ["p.csv", "p.npy", "p.mat"])
def test_partitions_in_any_format_give_the_consensus_and_its_bound(cli, folder, name):
    np.save("p.npy", NOISY)
    savemat("p.mat", {"EM": NOISY + 1.0})
    outcome = cli("ensemble", name, "-o", "out.csv", "--method", "eac-al", "--clusters", 3)
    assert np.array_equal(labels_in(folder / "out.csv"), TRUTH) and not outcome.err
    total = sum(ensemble.distance(TRUTH, column) for column in NOISY.T)
    assert printed(outcome, "Sum of distances") == pytest.approx(total, rel=1e-3)
    assert printed(outcome, "Lower bound") == pytest.approx(ensemble.lower_bound(NOISY), rel=1e-3)


def test_links_truth_weights_options_and_plots(cli, folder):
    (folder / "links.csv").write_text("kind,fiber_a,fiber_b\nmust,0,39\ncannot,0,1\n")
    np.savetxt("truth.txt", TRUTH, "%d")
    flags = "--links links.csv --truth truth.txt --plots plots --method annealing --option sweeps=5"
    outcome = cli("ensemble", "p.csv", "-o", "out.csv", *flags.split())
    labels = labels_in(folder / "out.csv")
    assert labels[1] != labels[0] == labels[39]
    wrong = 100 * ensemble.distance(labels, TRUTH, "error-rate")
    assert printed(outcome, "Error rate") == pytest.approx(wrong) and wrong > 0
    for name in ("partition_map.png", "coassociation.png"):
        assert np.std(Image.open(folder / "plots" / name)) > 10
    cli("ensemble", "p.csv", "-o", "out.csv", "--weights", "0,0,0,0,0,0,0,0,1")
    assert ensemble.distance(labels_in(folder / "out.csv"), NOISY[:, -1]) == 0


def test_a_data_table_is_generated_from_without_its_classes(cli, folder, data):
    wine = data / "uci" / "wine.csv"
    flags = "-o out.csv --clusters 3 --generate 10 --save-partitions made.csv"
    outcome = cli("ensemble", wine, *flags.split())
    assert "178 objects and 13 attributes" in outcome.out and printed(outcome, "Error rate") < 10
    X = np.loadtxt(wine, delimiter=",", skiprows=1)[:, :-1]
    made = np.loadtxt("made.csv", delimiter=",", skiprows=1)
    assert np.array_equal(made, ensemble.generate(X, n_partitions=10, n_clusters=3))


def test_subjects_keep_their_names_and_an_empty_cell_needs_a_choice(cli, folder):
    measured = RNG.normal(size=(40, 4)) + 6 * np.eye(3, 4)[TRUTH]
    rows = [[f"{n * 37 % 41:03}", *row] for n, row in enumerate(measured)]
    rows[7][2] = ""
    with (folder / "s.csv").open("w", newline="") as stream:
        csv.writer(stream).writerows([["patient", "a", "b", "c", "d"], *rows])

    def run(*flags):
        return cli("ensemble", "s.csv", "-o", "out.csv", "--clusters", 3, "--generate", 8, *flags)

    assert "row 9: 'b' is empty; pass --missing" in run().err and not (folder / "out.csv").exists()
    for way, label in (("drop", "-1"), ("fill", "0")):
        assert printed(run("--missing", way), "p against shuffled") <= 0.05
        with (folder / "out.csv").open() as stream:
            result = list(csv.DictReader(stream))
        assert [row["patient"] for row in result] == [row[0] for row in rows]
        assert result.pop(7)["label"] == label
        assert [int(row["label"]) for row in result] == np.delete(TRUTH, 7).tolist()
        assert min(float(row["stability"]) for row in result) > 0.7


def test_partitions_with_nothing_in_common_are_called_so(cli, folder):
    np.savetxt("p.csv", np.random.default_rng(1).integers(3, size=(40, 6)), "%d", ",")
    outcome = cli("ensemble", "p.csv", "-o", "out.csv", "--method", "eac-al")
    assert outcome.status == 0 and "no stronger than in shuffled data" in outcome.out


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_results_are_as_private_as_any_input_and_copy_no_header_text(cli, folder):
    image = nib.Nifti1Image(np.arange(24, dtype=np.uint8).reshape(2, 3, 4) // 9, np.eye(4))
    image.header["descrip"] = "Jane Roe"
    image.header.extensions.append(nib.nifti1.Nifti1Extension("comment", b"Jane Roe"))
    for name in ("a.nii", "b.nii"):
        nib.save(image, name)
    (folder / "b.nii").chmod(0o600)
    flags = ("-o", "out/c.nii", "--plots", "out", "--truth", folder / "a.nii")
    outcome = cli("ensemble", "a.nii", "b.nii", *flags)
    assert [file.stat().st_mode & 0o077 for file in (folder / "out").iterdir()] == [0] * 4
    assert b"Roe" not in (folder / "out/c.nii").read_bytes() and str(folder) not in outcome.out


def test_no_result_replaces_an_input_under_any_name(cli, folder):
    for name in ("coassociation.png", "b.png"):
        Image.fromarray(np.eye(4, dtype=np.uint8)).save(name)
    os.link("p.csv", "linked.csv")
    for flags in ("coassociation.png b.png -o c.png --plots .", "p.csv -o linked.csv"):
        assert "choose another name" in cli("ensemble", *flags.split()).err


def test_plots_replace_only_unchanged_plots_of_ours(cli, folder):
    def run(method):
        return cli("ensemble", "p.csv", "-o", "out.csv", "--plots", ".", "--method", method)

    theirs = folder / "coassociation.png"
    theirs.write_text("a figure")
    assert "is not fibseg's" in run("bok").err and not (folder / "out.csv").exists()
    theirs.unlink()
    assert run("bok").status == 0
    first = theirs.read_bytes()
    assert run("eac-al").status == 0 and theirs.read_bytes() != first
    theirs.write_text("annotated")
    assert "was changed" in run("bok").err and theirs.read_text() == "annotated"


def test_label_images(cli, folder):
    truth = np.zeros((12, 10, 6), np.uint8)
    truth[1:5, 2:8] = 1
    affine = np.diag([-2.0, 2, 3, 1])
    for number in range(3):
        image = truth * (number + 1)
        image[8, number] = number + 1
        stored = nib.Nifti1Image(image, affine)
        nib.save(nib.as_closest_canonical(stored) if number else stored, f"{number}.nii.gz")
        Image.fromarray(image[..., 0]).save(f"{number}.png")
    outcome = cli("ensemble", "0.nii.gz", "1.nii.gz", "2.nii.gz", "-o", "out.nii.gz")
    written = nib.load("out.nii.gz")
    assert np.array_equal(written.dataobj, truth) and np.allclose(written.affine, affine)
    assert printed(outcome, "Clusters") == 2 and not outcome.err
    outcome = cli("ensemble", "0.png", "1.png", "2.png", "-o", "out.png", "--truth", "0.png")
    assert np.array_equal(Image.open("out.png"), truth[..., 0])
    assert printed(outcome, "van Dongen") == 2
    assert "name it *.png" in cli("ensemble", "0.png", "1.png", "-o", "out.csv").err
    assert "two or more" in cli("ensemble", "0.png", "-o", "out.png").err


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("absent.csv", "absent.csv: cannot be read"),
        ("p.csv p.csv", "give one table"),
        ("p.csv --method best", "choose from bok"),
        ("p.csv --method mcla", "p.csv: mcla needs the number of clusters; give --clusters"),
        ("p.csv --clusters 41", "--clusters must be"),
        ("p.csv --method bok --links links.csv", "bok cannot take links"),
        ("p.csv --links far.csv", "far.csv: row 2: there is no object 40"),
        ("p.csv --option heat=1", "auto has metric"),
        ("p.csv --method annealing --option heat=warm", "'warm' is not a valid float"),
        ("p.csv --weights 1,2", "9 partitions"),
        ("p.csv --truth species", "'species' is no file"),
        ("p.csv --partitions --generate 5", "is no data table"),
        ("p.csv --plots p.csv", "not a folder"),
        ("p.csv -o p.csv", "choose another name"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(cli, folder, flags, cause):
    (folder / "links.csv").write_text("kind,a,b\nmust,0,1\n")
    (folder / "far.csv").write_text("kind,a,b\nmust,0,40\n")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    outcome = cli("ensemble", "-o", "new/out.csv", *flags.split())
    assert outcome.status == 2 and cause in outcome.err and outcome.err.count("\n") == 1
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_the_methods_are_listed(cli):
    lines = cli("ensemble", "--list-methods").out.splitlines()
    assert [line.split()[0] for line in lines if line[0] != " "] == ensemble.methods()
