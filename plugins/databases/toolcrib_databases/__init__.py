"""SQLite, PostgreSQL, MySQL and Redis, read-only by default."""

from typing import TYPE_CHECKING

from toolcrib.support import lazy_exports

if TYPE_CHECKING:
    from toolcrib_databases.describing import DescribeDatabaseTool
    from toolcrib_databases.keyvalue import RedisTool
    from toolcrib_databases.queries import MySQLTool, PostgreSQLTool, SQLiteTool
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            "DescribeDatabaseTool": "describing",
            "MySQLTool": "queries",
            "PostgreSQLTool": "queries",
            "RedisTool": "keyvalue",
            "SQLiteTool": "queries",
        },
    )

__all__ = ["DescribeDatabaseTool", "MySQLTool", "PostgreSQLTool", "RedisTool", "SQLiteTool"]
