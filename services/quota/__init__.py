"""Quota: defaults and ceilings at admission, status and alerts. The allocator holds the totals."""
