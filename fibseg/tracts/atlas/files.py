"""Where the atlas's files are, and how they get there. Nothing is fetched unless asked for."""

import hashlib
import os
import shutil
from pathlib import Path

import platformdirs

from fibseg._base.errors import InputError
from fibseg._base.notes import Kind
from fibseg._base.progress import report
from fibseg.io.atomic import PathLike, staged_folder

FIBERS_FILE = "ICBM152_adult.tt.gz"
PARCELLATION_FILE = "CerebrA.nii.gz"
ADDRESS = (
    "https://raw.githubusercontent.com/data-others/atlas/"
    "bf5afab9b2405f076b1acdf4706c9688525eb713/ICBM152_adult/"
)
CHECKSUMS = {
    FIBERS_FILE: "481d62767b77e4196ff74dcbc444b0cf302d9e86bdd7fc7a92ffcbc13e0adc93",
    f"{FIBERS_FILE}.txt": "20d9ca860c4395fa8d1c4296eef35cc3d7773ad7742800ec90f074c266769125",
}
# Atlases that were installed without these still work. The licence must stay with the parcellation.
PARCELLATION_CHECKSUMS = {
    PARCELLATION_FILE: "40c3d8079627fdc2614d80cd70f3cfd14495ee3e9923a5ef7cca52c94d468e00",
    "CerebrA.license.txt": "85e37b2737820e42299de391ca70b89acaca12c6cf26e850b62c5ed8a7e33015",
}
DOWNLOAD_MB = 3.5
CREDIT = (
    "HCP1065 tractography atlas by Fang-Cheng Yeh (2022), CC BY-SA 4.0, from data of the WU-Minn "
    "Human Connectome Project"
)
PARCELLATION_CREDIT = "CerebrA parcellation by Manera, Dadar, Fonov and Collins, McGill University"
NO_ATLAS = (
    f"no atlas is installed; get it with 'fibseg atlas --download' ({DOWNLOAD_MB} MB) or "
    "'fibseg atlas --install FOLDER', or name one with --atlas"
)


def atlas_folder() -> Path:
    return platformdirs.user_data_path("fibseg", appauthor=False) / "atlas"


def atlas_path(path: PathLike | None = None) -> Path | None:
    """Return the atlas's file: this one, that of ``FIBSEG_ATLAS``, or the installed one, if any."""
    if named := path or os.environ.get("FIBSEG_ATLAS"):
        file = Path(named, FIBERS_FILE) if Path(named).is_dir() else Path(named)
        if not file.is_file():
            source = "the atlas" if path else "FIBSEG_ATLAS"
            raise InputError(
                "there is no such file",
                about=file,
                way_out=f"{source} must name an atlas's file",
                kind=Kind.UNREADABLE,
            )
        return file
    installed = all((atlas_folder() / name).is_file() for name in CHECKSUMS)
    return atlas_folder() / FIBERS_FILE if installed else None


def credit_of(path: Path) -> str:
    """Return the credit line of the HCP1065 atlas in this file, and of a parcellation beside it."""
    has_parcellation = path.with_name(PARCELLATION_FILE).is_file()
    return f"{CREDIT}; {PARCELLATION_CREDIT}" if has_parcellation else CREDIT


def download_atlas() -> Path:
    """Download and install the atlas, and return its file. A failure installs nothing."""
    import pooch  # slow to import

    pooch.get_logger().setLevel("WARNING")
    wanted = CHECKSUMS | PARCELLATION_CHECKSUMS
    with staged_folder(atlas_folder()) as scratch:
        for done, (name, checksum) in enumerate(wanted.items()):
            report("Downloading the atlas", done / len(wanted))
            try:
                pooch.retrieve(ADDRESS + name, f"sha256:{checksum}", name, scratch)
            except (OSError, ValueError) as error:
                cause = (
                    "the server could not be reached, or did not give it"
                    if isinstance(error, OSError)
                    else "what arrived has the wrong checksum"
                )
                raise InputError(
                    f"{ADDRESS}{name}: {cause}",
                    way_out=f"try again, or fetch {', '.join(wanted)} elsewhere and run "
                    "'fibseg atlas --install FOLDER'",
                    kind=Kind.UNAVAILABLE,
                ) from error
    return atlas_folder() / FIBERS_FILE


def install_atlas(folder: PathLike) -> Path:
    """Install the atlas from a folder that holds its files, and return the installed file."""
    has_parcellation = Path(folder, PARCELLATION_FILE).exists()
    wanted = CHECKSUMS | (PARCELLATION_CHECKSUMS if has_parcellation else {})
    with staged_folder(atlas_folder()) as scratch:
        for name, checksum in wanted.items():
            source = Path(folder, name)
            if not (source.is_file() and os.access(source, os.R_OK)):
                raise InputError(
                    f"holds no readable {name}",
                    about=folder,
                    way_out=f"get it from {ADDRESS}{name}",
                    kind=Kind.UNREADABLE,
                )
            if _sha256(source) != checksum:
                raise InputError(
                    "its checksum is not the atlas's, so it is damaged or another version",
                    about=source,
                    way_out=f"get it again from {ADDRESS}{name}",
                    kind=Kind.UNREADABLE,
                )
            shutil.copyfile(source, scratch / name)
    return atlas_folder() / FIBERS_FILE


def _sha256(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
