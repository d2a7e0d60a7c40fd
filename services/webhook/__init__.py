"""Admission: reads a pod's request, refuses what we cannot serve, and patches the rest."""
