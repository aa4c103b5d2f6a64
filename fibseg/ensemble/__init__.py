"""Ensemble and constrained clustering, for any table."""
