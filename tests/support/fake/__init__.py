"""Stand-ins for the providers' APIs. Nothing here imports shunt, so they check it independently.

Tests use them through `tests.support.upstream`.
"""
