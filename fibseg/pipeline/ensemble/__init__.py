"""A run of the ensemble engine, on files or on a case's fibers."""
