"""Whole jobs: from input files to a folder of results."""
