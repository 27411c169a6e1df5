"""The library's errors."""


class InvalidInput(ValueError):
    """The caller's data or parameters cannot be used. The message names cause and remedy."""


class BadRow(InvalidInput):
    """A row that cannot be used. `row` counts from 0, and a caller that cut the rows adds to it."""

    def __init__(self, row: int, fault: str) -> None:
        super().__init__(row, fault)
        self.row, self.fault = row, fault

    def __str__(self) -> str:
        return f"Row {self.row + 1} {self.fault}"
