"""Results as DICOM, in the study and frame of reference of an anatomy."""
