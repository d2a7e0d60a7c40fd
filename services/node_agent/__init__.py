"""One per GPU node: inventory, health, real use and the memory watchdog."""
