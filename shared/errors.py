"""The root of every error that we expect."""


class GpuweaveError(Exception):
    """Its message names the cause and, where there is one, the fix: show it without a traceback."""
