"""What can be exported. Light to import: the command line reads it."""

FORMATS = ("trx", "trk", "trk.gz", "tck", "vtk", "vtp")
BUNDLE_FILES = (*FORMATS, "mask", "density")
DICOM = ("dicom-seg", "dicom-tracks", "dicom-surface", "dicom-burned", "dicom-report")
EXTRAS = (*BUNDLE_FILES, "links", "lesions", *DICOM)  # what the commands write on request
KINDS = ("report", "tables", "case", *EXTRAS)

CASE = "case.fibseg"
