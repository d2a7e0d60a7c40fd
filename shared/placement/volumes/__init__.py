"""Volumes: where a pod may use them, and which it would be given."""
