"""Views of the fleet that answer a selector with array work, and no loop over nodes or pods."""
