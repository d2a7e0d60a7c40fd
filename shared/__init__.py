"""The library that all services are built on."""
