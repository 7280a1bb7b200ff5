import pytest

from tests.postgres import PASSWORD, postgres  # noqa: F401
from tests.records.studies import facts, read
from treatwise.errors import TreatwiseError
from treatwise.records.formats import database
from treatwise.records.formats.database import read_database, write_table

ROWS = [{"Patient": 2**62 + place, "time": place / 2, "name": f"{place}% a:b"} for place in range(5)]


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, tmp_path, monkeypatch):
    monkeypatch.setenv(database.PASSWORD, PASSWORD)
    monkeypatch.setattr(database, "ROWS_A_BATCH", 2)
    return (
        f"sqlite:///{tmp_path}/db.sqlite"
        if request.param == "sqlite"
        else request.getfixturevalue("postgres")
    )


@pytest.mark.parametrize(
    "rows", ['table = "{name}"', "query = \"SELECT * FROM {name} WHERE name LIKE '%a:b'\""]
)
def test_tables_and_queries_are_read(tmp_path, url, rows):
    write_table(url, name := f"read_{len(rows)}", ROWS)
    records = read(tmp_path, f'[therapies.d]\nsource = "{url}"\nany_of = ["name"]\n' + rows.format(name=name))
    assert facts(records) == [(str(row["Patient"]), row["time"], f"d/name/{row['name']}") for row in ROWS]


def test_a_query_cannot_write(url):
    write_table(url, "kept", ROWS)
    writes = ("DELETE FROM kept RETURNING *", "WITH d AS (DELETE FROM kept RETURNING *) SELECT * FROM d")
    for query in (*writes, "SELECT 1; COMMIT; DELETE FROM kept; COMMIT", "DROP TABLE kept"):
        with pytest.raises(TreatwiseError):
            read_database(url, None, query, None)
    assert len(read_database(url, "kept", None, None)) == len(ROWS)


def test_results_are_written_whole_or_not_at_all(url):
    write_table(url, "results", ROWS[3:4])
    with database._connected(url) as connection:
        connection.exec_driver_sql("CREATE UNIQUE INDEX once ON results (name)")
        connection.commit()
    with pytest.raises(TreatwiseError, match=r"(?i)unique"):
        write_table(url, "results", ROWS)
    with pytest.raises(TreatwiseError, match="no column 'other'"):
        write_table(url, "results", [{"other": 1}])
    assert len(read_database(url, "results", None, None)) == 1


def test_a_hint_narrows_what_the_database_sends(url):
    write_table(url, "hinted", ROWS)
    assert len(read_database(url, "HINTED", None, ["name"], ("patient", [2**62 + 1, 5]))) == 1


def test_no_message_shows_a_password(postgres, monkeypatch):  # noqa: F811
    monkeypatch.setenv(database.PASSWORD, "hunter2")
    for url in (postgres, postgres.replace("@", ":hunter2@"), f"{postgres}?password=hunter2"):
        with pytest.raises(TreatwiseError, match=database.PASSWORD) as refusal:
            read_database(url, "any", None, None)
        assert "hunter2" not in str(refusal.value)
