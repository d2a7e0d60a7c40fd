"""The gpuweave command."""
