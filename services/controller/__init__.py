"""Reconcilers: each keeps one kind of object as its spec and the cluster say it should be."""
