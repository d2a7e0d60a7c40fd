"""Users who come and go, whatever is down: for the fault run and the memory run."""
