"""``fibseg atlas``."""

from pathlib import Path

import click

from fibseg.cli._terminal import progress_bar


@click.command("atlas", short_help="Get the atlas that names tracts, or list its tracts.")
@click.option("--download", is_flag=True, help="Download the atlas (3 MB), and install it.")
@click.option(
    "--install",
    "folder",
    metavar="FOLDER",
    type=click.Path(path_type=Path),
    help="Install the atlas from a folder that holds its files. Needs no network.",
)
def command(download: bool, folder: Path | None) -> None:
    """Say which atlas is installed and list the codes of its tracts, or install the atlas."""
    if download and folder:
        raise click.UsageError("give --download or --install, not both")
    from fibseg.tracts.atlas import Atlas, catalogue, files

    if download or folder:
        from fibseg.pipeline.warming import compiling_meanwhile

        with progress_bar(), compiling_meanwhile(finish=True):
            installed = files.install_atlas(folder) if folder else files.download_atlas()
        click.echo(f"Installed {click.format_filename(installed)}\n{files.credit_of(installed)}")
        return
    path = files.atlas_path()
    if path is None:
        click.echo(f"{files.NO_ATLAS[0].upper()}{files.NO_ATLAS[1:]}. Its tracts are:")
        tracts = tuple(catalogue.SOURCES)
    elif path.suffix == ".fibseg":
        click.echo(f"Atlas: {click.format_filename(path)}\nIts tracts are this case's named ones.")
        return
    else:
        atlas = Atlas.load(path)
        click.echo(f"Atlas: {click.format_filename(path)}\n{atlas.credit}".strip())
        if atlas.catalogued and atlas.parcellation is None:
            click.echo(
                f"It lacks {files.PARCELLATION_FILE}, which holds tracts to their cortex; "
                "'fibseg atlas --download' gets it."
            )
        tracts = atlas.tracts
    width = max(len(tract.code) for tract in tracts)
    for tract in tracts:
        click.echo(f"  {tract.code:{width}}  {tract.name * (tract.name != tract.code)}".rstrip())
