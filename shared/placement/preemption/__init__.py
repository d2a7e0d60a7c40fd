"""Who must leave so that a demand fits."""
