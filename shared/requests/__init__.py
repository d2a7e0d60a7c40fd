"""Reads a pod into a GPU request, one module a dialect. Pure."""
