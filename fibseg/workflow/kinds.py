"""What can be exported. Light to import: the command line reads it."""

FORMATS = ("trx", "trk", "trk.gz", "tck", "vtk", "vtp")
BUNDLE_FILES = (*FORMATS, "mask", "density")
EXTRAS = (*BUNDLE_FILES, "links")  # what the commands write on request
KINDS = ("report", "tables", "case", *EXTRAS)

CASE = "case.fibseg"
TRACKS = "tracks.trx"
