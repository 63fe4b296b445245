"""What the daemon's benchmarks share: a provider, a client, request bodies and the proxies."""
