"""Opening files into the case, and saving it."""
