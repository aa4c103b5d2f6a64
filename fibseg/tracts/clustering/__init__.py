"""From fibers, T and links to clusters. Nothing here knows of names, locks or history."""
