"""The one error that users are meant to see."""


class TreatwiseError(Exception):
    """Input that cannot be used. The message says where, what was expected, and how to fix it.

    Interfaces show the message alone, without a traceback. It may quote the offending cell, but never
    another cell of a patient's row.
    """

    def __init__(
        self,
        problem: str,
        remedy: str = "",
        file: object = None,
        row: int | None = None,
        column: str | None = None,
    ) -> None:
        super().__init__(problem, remedy, file, row, column)
        self.problem = problem
        self.remedy = remedy
        self.file = None if file is None else str(file)
        self.row = row
        self.column = column

    def __str__(self) -> str:
        places = (self.file, self.row and f"row {self.row}", self.column and f"column '{self.column}'")
        where = ", ".join(place for place in places if place)
        return f"{where + ': ' if where else ''}{self.problem} {self.remedy}".strip()
