"""Training the networks on shards."""
