import sqlite3
from contextlib import closing

import pytest

from tests.servers import MariaDB, PostgreSQL, Redis

SHOP = """
CREATE TABLE owners (id INTEGER NOT NULL PRIMARY KEY, name VARCHAR(40) NOT NULL);
CREATE TABLE pets (
    id INTEGER NOT NULL PRIMARY KEY, name VARCHAR(40), age INTEGER DEFAULT 1, owner INTEGER,
    FOREIGN KEY (owner) REFERENCES owners (id)
);
CREATE VIEW old_pets AS SELECT name FROM pets WHERE age > 5;
INSERT INTO owners VALUES (10, 'Ada');
INSERT INTO pets VALUES (1, 'Rex', 7, 10), (2, 'Remy', 2, 10), (3, '東京 🐕', 4, NULL)
"""


class Database:
    """A fresh shop, its tool, and a way to look at it that does not go through the tool."""

    def __init__(self, crib, root, engine, connect, url=None):
        self.engine, self.connect, self.url, self.root = engine, connect, url, root
        self.tool = f"{engine}_query"
        self.mark = "%s" if url else "?"
        self.where = {} if url else {"database_path": "shop.db"}
        self._crib = crib
        self.admin(*SHOP.split(";"))

    def admin(self, *statements):
        with closing(self.connect()) as connection, closing(connection.cursor()) as cursor:
            for statement in statements:
                cursor.execute(statement)
            return [list(row) for row in cursor.fetchall()] if cursor.description else None

    def toolbox(self, tool=None, **settings):
        tool = tool or self.tool
        settings = {**({"url": self.url} if self.url else {}), **settings}
        return self._crib.toolbox([tool], root=self.root, settings={tool: settings}, environ={})

    def call(self, query, params=None, **settings):
        arguments = {**self.where, "query": query, "params": params}
        return self.toolbox(**settings).call(self.tool, arguments)

    def rows(self, query, params=None, **settings):
        result = self.call(query, params, **settings)
        assert result.ok, result.text
        return result.data["rows"]

    def describe(self, settings=None, **arguments):
        box = self.toolbox("describe_database", **(settings or {}))
        return box.call("describe_database", {**self.where, **arguments})


@pytest.fixture(autouse=True)
def _enabled(crib):
    crib.enable("databases")


@pytest.fixture(scope="session")
def postgresql_server():
    with PostgreSQL() as server:
        yield server


@pytest.fixture(scope="session")
def mysql_server():
    with MariaDB() as server:
        yield server


@pytest.fixture(scope="session")
def redis_server():
    with Redis() as server:
        yield server


@pytest.fixture
def sqlite(crib, tmp_path):
    root = tmp_path / "root"
    root.mkdir()
    return Database(
        crib, root, "sqlite", lambda: sqlite3.connect(root / "shop.db", isolation_level=None)
    )


@pytest.fixture
def postgresql(crib, tmp_path, postgresql_server):
    import psycopg

    def connect():
        return psycopg.connect(postgresql_server.url, autocommit=True)

    with connect() as connection:
        connection.execute("DROP SCHEMA IF EXISTS public, other CASCADE; CREATE SCHEMA public")
    return Database(crib, tmp_path, "postgresql", connect, postgresql_server.url)


@pytest.fixture
def mysql(crib, tmp_path, mysql_server):
    import pymysql

    def connect():
        address = {"host": "127.0.0.1", "port": mysql_server.port, "ssl_disabled": True}
        return pymysql.connect(**address, user="root", database="shop", autocommit=True)

    with connect() as connection:
        connection.query("DROP DATABASE shop")
        connection.query("CREATE DATABASE shop")
    return Database(crib, tmp_path, "mysql", connect, mysql_server.url)


@pytest.fixture(params=["sqlite", "postgresql", "mysql"])
def database(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["postgresql", "mysql"])
def served(request):
    return request.getfixturevalue(request.param)
