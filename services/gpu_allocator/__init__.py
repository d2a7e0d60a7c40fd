"""gpu-allocator: the scheduler, and the ledger of cards."""
