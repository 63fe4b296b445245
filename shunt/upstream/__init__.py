"""Calling upstreams: failover, key pools, circuit breakers, quotas and judges."""
