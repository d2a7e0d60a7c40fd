"""Decides where a request goes. No I/O and no clock."""
