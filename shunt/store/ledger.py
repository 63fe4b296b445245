"""What queries need of a ledger, whichever database holds it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any

Row = tuple[Any, ...]


class Ledger(ABC):
    """One consistent view of `calls`, `totals` and `refusals`.

    Queries are in SQL that SQLite and PostgreSQL both accept, with `:name` parameters. With a
    `client`, the tables show that client's rows alone, and `totals` is empty.
    """

    # For each dimension that has totals, the length of their time slots.
    slot_seconds: Mapping[str, int]

    def __init__(self, client: str | None, slot_seconds: Mapping[str, int]) -> None:
        self.client = client
        self.slot_seconds = slot_seconds if client is None else {}

    @abstractmethod
    def execute(self, query: str, /, **values: object) -> Iterator[Row]: ...

    def stream(self, query: str, /, **values: object) -> Iterator[Row]:
        """For more rows than memory should hold."""
        return self.execute(query, **values)

    @staticmethod
    @abstractmethod
    def slot_of(row: str, seconds: int) -> str:
        """SQL for the start of the time slot that the row is in."""

    @staticmethod
    @abstractmethod
    def is_among(column: str, parameter: str) -> str:
        """SQL for whether the column's value is in a parameter that holds a JSON array."""
