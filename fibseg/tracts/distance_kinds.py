"""The ways to combine the two directions of MCPD. Light to import: the command line reads it."""

from typing import Literal, get_args

Distance = Literal["mean", "min", "max"]
DISTANCES = get_args(Distance)
