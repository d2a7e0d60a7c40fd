"""Policies: which of the nodes and cards that fit is the best."""
