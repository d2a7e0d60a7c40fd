"""Benchmarks: each module is one command. See docs/benchmarks.md."""
