"""The limits that decide a tract's status. docs/tracts.md says what each status means."""

# Confidence, which runs from 0 to 1.
FOUND_FROM = 0.5  # below this a tract is not there whole
SURE_FROM = 0.85  # below this a neighbouring tract can pass for it, so a person is asked to look

# Likeness to the atlas.
FAR_MM = 10.0  # no fiber farther than this is a counterpart
