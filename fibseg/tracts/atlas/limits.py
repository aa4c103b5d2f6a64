"""The limits that decide a tract's status. docs/tracts.md says what each status means."""

# Confidence, which runs from 0 to 1.
FOUND_FROM = 0.5  # below this a tract is not there whole
SURE_FROM = 0.85  # below this a neighbouring tract can pass for it, so a person is asked to look

# The signal. Amplitudes are shares of that of parallel fibers.
LEAST_AMPLITUDE = 0.08  # below it the signal supports no direction
LEAST_SUPPORT = 0.5  # of the strongest directions, along a whole fiber

# The amplitude along the atlas's fibers, against the highest in the same places. Directions that
# have nothing to do with the signal reach about 0.2.
CHANCE_AGREEMENT = 0.25  # a weak tract below this is missing
TRACT_AGREEMENT = 0.33  # any tract below this is doubtful
BRAIN_AGREEMENT = 0.42  # in a brain below this, nothing is named
LEAST_FILLED = 0.6  # nor if a smaller share of the atlas lies where there are orientations

# A tract's fibers.
FEWEST_FIBERS = 20  # that show a tract, or a part of one
PLENTY_OF_FIBERS = 100
USUAL_YIELD = 0.03  # whole fibers a seed; a tract that gives fewer is weak

# The share of a tract's course that lies in the field of view.
LEAST_SEEN = 0.35  # less of it could be any tract's
WHOLLY_SEEN = 0.95

# Breadth: the share of the atlas's tract that has drawn fibers within `COVERED_MM`.
COVERED_MM = 3.0
NARROWEST = 0.6  # of its median over the course; a tract that falls below it anywhere is doubtful

# Beside a mass or oedema, a tract is spread and thinned, and must show more.
NEAR_MASS_MM = 20.0
BESIDE_MASS = 0.2  # the share of the atlas's fibers that come so near
COVERED_BESIDE_MASS = 0.7  # of the atlas's tract there
AGREED_BESIDE_MASS = 0.6  # of the volume in which members found it there

# The share of the atlas's fibers of a tract that cross a gap in the orientations.
DAMAGED = 0.2  # from here it is doubtful
CUT = 0.5  # and from here interrupted, if it is weak too

# Likeness to the atlas.
COUNTERPART_MM = 8.0  # a fiber this far from the atlas's counts as half a counterpart
COUNTERPART_SHARPNESS = 6  # the power of the distance by which that share falls
FAR_MM = 10.0  # no fiber farther than this is a counterpart

# Naming the fibers of a tractogram.
FEWEST_RECOGNISED = 20  # a tract that rests on fewer whole fibers is never sure
ASTRAY_MM = 15.0  # a fiber that gets this far from a tract at any point is no counterpart
LOOKALIKE_MM = 3.0  # an unnamed fiber of the atlas this near to a tract is no rival to it
CLEAR_LEAD_MM = 1.5  # a clear member is this much nearer to its tract than to any other
CLEARLY_MET_FROM = 0.7  # the edges of its neighbours can meet a smaller share of an absent tract
