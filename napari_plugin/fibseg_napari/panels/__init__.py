"""The sections of the main panel, and the bars over the views."""
