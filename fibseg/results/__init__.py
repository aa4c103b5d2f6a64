"""What is written of a case: tables, images, DICOM, the report, and their folder."""
