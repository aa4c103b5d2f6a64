"""What can be exported. Light to import: the command line reads it."""

FORMATS = ("trx", "trk", "trk.gz", "tck", "vtk", "vtp")
BUNDLE_FILES = (*FORMATS, "mask", "density")
KINDS = ("report", "tables", "case", "links", *BUNDLE_FILES)

CASE = "case.fibseg"
