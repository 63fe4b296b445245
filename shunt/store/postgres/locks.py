"""SQL that takes one of the store's locks until the transaction ends."""

# The first number spells "shnt", to keep clear of other programs' advisory locks.
MIGRATING, WRITING_CALLS, MOVING_SESSIONS, IMPORTING = (
    f"SELECT pg_advisory_xact_lock(1936223860, {number})" for number in (1, 2, 3, 4)
)
