"""How work is run: threads, caches, deadlines, batches, shards and files that are never torn."""
