"""The rule that a `query` is one SELECT."""

from treatwise.errors import TreatwiseError

ONLY_READS = "A query is one SELECT, and can only read."

_DIALECTS = {"postgresql": "postgres", "mariadb": "mysql", "mssql": "tsql"}
_BEGINNINGS = {"SELECT", "WITH", "VALUES", "TABLE", "FROM"}
_CHANGES = {
    *("INSERT", "UPDATE", "DELETE", "TRUNCATE", "CREATE", "ALTER", "DROP"),
    *("GRANT", "REVOKE", "DENY", "COMMIT", "EXEC", "EXECUTE"),
}
"""What may follow WITH or, on SQL Server, begin another statement without a semicolon."""
_ALSO_FUNCTIONS = ("INSERT", "TRUNCATE")


def require_one_select(query: str, database: str, read_only: bool, origin: str) -> None:
    """Only the words are looked at, so that any syntax of the `database` is let through.

    One that is `read_only` refuses a change by itself, unless the statement commits or writes INTO a file.
    """
    from sqlglot import Dialect, TokenError

    name = _DIALECTS.get(database, database)
    dialect = Dialect.get(name) or Dialect
    try:
        tokens = dialect().tokenize(query)
    except TokenError:
        raise TreatwiseError("has a query with an open quote or comment.", "Close it.", origin) from None
    words = [query[token.start : token.end + 1].upper() for token in tokens]  # quoted text keeps its quotes
    while words and words[-1] == ";":
        words.pop()
    barred = {";", "INTO"} if read_only else {";", "INTO", *_CHANGES}
    found = [
        word
        for before, word, after in zip(["", *words], words, [*words[1:], ""], strict=False)
        if word in barred and before != "." and not (word in _ALSO_FUNCTIONS and after == "(")
    ]
    if name == "mysql":  # it runs what such comments hold
        found += [mark for mark in ("/*!", "/*M!") if mark in query]
    if found or next((word for word in words if word != "("), "") not in _BEGINNINGS:
        problem = f"has a query that is not a SELECT alone{f': it has {found[0]!r}' if found else ''}."
        raise TreatwiseError(problem, ONLY_READS, origin)
