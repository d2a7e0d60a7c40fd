"""Placement rules: one small plugin each. `registry` lists them."""
