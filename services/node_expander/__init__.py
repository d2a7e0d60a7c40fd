"""node-expander: new nodes for waiting pods, and removal of idle ones."""
