"""The seeded fault run."""
