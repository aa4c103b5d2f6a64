"""The ensemble panel: the whole engine for people who do not script."""
