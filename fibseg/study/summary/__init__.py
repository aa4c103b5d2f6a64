"""The tables and the page of a whole study."""
