"""One folder and one process each. No service imports another."""
