import hashlib
import shutil
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from itertools import combinations

import numpy as np
import pytest
from click.testing import CliRunner
from matplotlib.colors import to_rgb
from skimage.color import deltaE_ciede2000, rgb2lab

from fibseg import Fibers, InputError, save_fibers
from fibseg.cli.atlas import command
from fibseg.tracts.atlas import Atlas, catalogue, files, find_atlas
from fibseg.tracts.atlas.cortex import Gyrus

SURGICAL = ["CST", "AF", "IFOF", "ILF", "UF", "OR", "FAT"]
# Machado, Oliveira and Fernandes (2009), for linear RGB.
PROTAN = [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]]
DEUTAN = [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.delenv("FIBSEG_ATLAS", raising=False)
    monkeypatch.setattr(files, "atlas_folder", lambda: tmp_path / "home")
    return tmp_path / "home"


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A folder of stand-ins for the atlas's files, on a local server."""
    folder = tmp_path / "served"
    folder.mkdir()
    for checksums in (files.CHECKSUMS, files.PARCELLATION_CHECKSUMS):
        for name in checksums:
            (folder / name).write_text(name)
            monkeypatch.setitem(checksums, name, hashlib.sha256(name.encode()).hexdigest())
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)
    ) as server:
        monkeypatch.setattr(files, "ADDRESS", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield folder
        server.shutdown()


def test_the_download_installs_the_atlas(served, home):
    assert find_atlas() is None
    assert "No atlas is installed" in CliRunner().invoke(command).output
    assert "Yeh" in CliRunner().invoke(command, ["--download"]).output
    assert files.atlas_path() == home / files.FIBERS_FILE
    assert {file.name: file.read_text() for file in home.iterdir()} == {
        name: name for name in files.CHECKSUMS | files.PARCELLATION_CHECKSUMS
    }


@pytest.mark.parametrize("download", [True, False])
@pytest.mark.parametrize("fault", ["checksum", "absent"])
def test_a_faulty_source_installs_nothing(served, home, download, fault):
    last = served / list(files.CHECKSUMS)[-1]
    last.unlink()
    if fault == "checksum":
        last.write_text("something else")
    with pytest.raises(InputError, match="checksum" if fault == "checksum" else last.name):
        files.download_atlas() if download else files.install_atlas(served)
    assert not home.exists()


def test_the_real_atlas_installs_from_its_folder_with_its_sides_and_directions(data):
    files.install_atlas(data / "atlas")
    atlas = find_atlas()
    assert len(atlas.tracts) >= 40
    assert "Yeh" in atlas.credit and "CerebrA" in atlas.credit
    spans = {}
    for number, tract in enumerate(atlas.tracts):
        own = atlas.curves[atlas.labels == number]
        side = tract.code.endswith("_R") - tract.code.endswith("_L")
        x = own[..., 0].mean()
        assert x * side > 3 if side else abs(x) < 8, tract.code
        spans[number] = (own[:, -1] - own[:, 0]).mean(axis=0) * [side or 1, 1, 1]
    assert all(spans[a] @ spans[b] > 0 for a, b in atlas.opposites.items())
    assert spans[atlas.chosen(["cst_l"])[0]][2] > 80
    assert [atlas.tracts[n].code for n in atlas.chosen("OR, MCP")] == ["OR_L", "OR_R", "MCP"]
    with pytest.raises(InputError, match="no tract 'CTS'; its codes are CST_L"):
        atlas.chosen(["CTS"])


def test_the_symmetric_atlas_favours_no_side_and_needs_no_parcellation(data, tmp_path):
    for name in files.CHECKSUMS:
        shutil.copy(data / "atlas" / name, tmp_path)
    files.install_atlas(tmp_path)
    assert f"lacks {files.PARCELLATION_FILE}" in CliRunner().invoke(command).output
    atlas = find_atlas().symmetric
    assert atlas.parcellation is None
    for one, other in atlas.opposites.items():
        own, mirrored = (atlas.curves[atlas.labels == number] for number in (one, other))
        np.testing.assert_allclose(own.mean(axis=0), mirrored.mean(axis=0) * [-1, 1, 1], atol=0.01)


def test_the_gyri_have_the_parcellation_s_own_numbers(data):
    rows = (line.split() for line in (data / "atlas" / "CerebrA.txt").read_text().splitlines())
    numbers = {name.upper(): int(number) for number, name in rows}
    assert all(numbers[f"RIGHT_{g.name}"] == g == numbers[f"LEFT_{g.name}"] - 51 for g in Gyrus)


def test_a_tractogram_with_a_file_of_labels_is_an_atlas(tmp_path, monkeypatch):
    save_fibers(Fibers([[(x, 0, 0), (x, 0, 50)] for x in range(3)]), tmp_path / "own.tck")
    monkeypatch.setenv("FIBSEG_ATLAS", str(tmp_path / "own.tck"))
    with pytest.raises(InputError, match=r"put own\.txt beside it"):
        find_atlas()
    (tmp_path / "labels.txt").write_text("a\nb\n")
    with pytest.raises(InputError, match="2 lines for the 3 fibers"):
        find_atlas()
    (tmp_path / "labels.txt").write_text("Pęczek łukowaty\r\n\r\nb", "utf-8-sig")
    atlas = find_atlas()
    assert [tract.code for tract in atlas.tracts] == ["Pęczek łukowaty", "b"]
    assert atlas.labels.tolist() == [0, -1, 1]
    (tmp_path / "labels.txt").write_text("Pęczek łukowaty\nb\nb", "utf-8")
    assert Atlas.load(tmp_path / "own.tck").digest != atlas.digest
    with pytest.raises(InputError, match="no such file"):
        find_atlas(tmp_path / "absent.tt.gz")


@pytest.mark.parametrize("vision", [np.eye(3), PROTAN, DEUTAN])
def test_the_surgical_tracts_differ_in_colour_also_for_the_red_green_blind(vision):
    colors = {tract.code: tract.color for tract in catalogue.SOURCES}
    linear = np.array([to_rgb(colors[f"{code}_L"]) for code in SURGICAL]) ** 2.2
    seen = rgb2lab((linear @ np.transpose(vision)).clip(0, 1) ** (1 / 2.2))
    assert min(deltaE_ciede2000(a, b) for a, b in combinations(seen, 2)) > 12
