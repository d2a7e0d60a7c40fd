"""Request/reply and the KV store, on NATS."""
