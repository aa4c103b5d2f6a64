"""What a study's folder holds: its scans and their names, their further files, and its people."""
