"""pod-counter: how many of an owner's pods are converted."""
