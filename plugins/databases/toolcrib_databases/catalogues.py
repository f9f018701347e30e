"""Each engine's queries about itself.

`tables` takes an offset, and `columns` a table's name and an offset.
"""

from typing import NamedTuple


class Catalogue(NamedTuple):
    tables: str
    columns: str


SQLITE_NAMES = """
SELECT name AS "table", type AS kind, {columns} AS columns
FROM sqlite_master AS m WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite!_%' ESCAPE '!'
ORDER BY name LIMIT -1 OFFSET ?
"""

SQLITE = Catalogue(
    SQLITE_NAMES.format(
        columns="""(SELECT group_concat(trim(name || ' ' || type), ', ')
        FROM pragma_table_xinfo(m.name) WHERE hidden != 1)"""
    ),
    """
    SELECT name AS "column", type, NOT "notnull" AS nullable, dflt_value AS "default",
        pk > 0 AS primary_key,
        (SELECT group_concat(k."table" || '.' || coalesce(k."to",
            (SELECT name FROM pragma_table_info(k."table") WHERE pk = k.seq + 1), '?'), ', ')
         FROM pragma_foreign_key_list(?1) AS k WHERE k."from" = c.name) AS "references"
    FROM pragma_table_xinfo(?1) AS c WHERE hidden != 1 ORDER BY cid LIMIT -1 OFFSET ?2
    """,
)

_POSTGRESQL = Catalogue(
    """
    SELECT c.oid::regclass::text AS table,
        CASE WHEN c.relkind IN ('v', 'm') THEN 'view' ELSE 'table' END AS kind,
        (SELECT string_agg(quote_ident(attname) || ' ' || format_type(atttypid, atttypmod), ', '
            ORDER BY attnum)
         FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped) AS columns
    FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = c.relnamespace
    WHERE c.relkind IN ('r', 'p', 'f', 'v', 'm') AND NOT c.relispartition
        AND n.nspname !~ '^(pg_|information_schema$)'
        AND has_schema_privilege(n.oid, 'USAGE')
        AND has_any_column_privilege(c.oid, 'SELECT, INSERT, UPDATE')
    ORDER BY 1 OFFSET $1
    """,
    """
    SELECT a.attname AS column, format_type(a.atttypid, a.atttypmod) AS type,
        NOT a.attnotnull AS nullable, pg_get_expr(d.adbin, d.adrelid) AS default,
        EXISTS (SELECT FROM pg_constraint
            WHERE conrelid = a.attrelid AND contype = 'p' AND a.attnum = ANY (conkey)
        ) AS primary_key,
        (SELECT string_agg(k.confrelid::regclass::text || '.' || quote_ident(t.attname), ', ')
         FROM pg_constraint AS k JOIN pg_attribute AS t ON t.attrelid = k.confrelid
            AND t.attnum = k.confkey[array_position(k.conkey, a.attnum)]
         WHERE k.conrelid = a.attrelid AND k.contype = 'f') AS references
    FROM pg_attribute AS a
    LEFT JOIN pg_attrdef AS d ON (d.adrelid, d.adnum) = (a.attrelid, a.attnum)
    WHERE a.attnum > 0 AND NOT a.attisdropped AND a.attrelid = (
        SELECT oid FROM pg_class WHERE oid::regclass::text = $1::text
            OR (relname = $1::text AND pg_table_is_visible(oid))
            OR relnamespace::regnamespace::text || '.' || relname = $1::text
        ORDER BY oid::regclass::text = $1::text DESC LIMIT 1)
    ORDER BY a.attnum OFFSET $2
    """,
)

_MYSQL = Catalogue(
    """
    SELECT t.table_name AS `table`, IF(t.table_type LIKE '%VIEW', 'view', 'table') AS kind,
        (SELECT GROUP_CONCAT(c.column_name, ' ', c.column_type
            ORDER BY c.ordinal_position SEPARATOR ', ')
         FROM information_schema.columns AS c
         WHERE c.table_schema = DATABASE()
            AND CAST(c.table_name AS BINARY) = CAST(t.table_name AS BINARY)) AS `columns`
    FROM information_schema.tables AS t WHERE t.table_schema = DATABASE()
    ORDER BY t.table_name LIMIT 1000000000 OFFSET ?
    """,
    """
    SELECT c.column_name AS `column`, CAST(c.column_type AS CHAR) AS type,
        c.is_nullable = 'YES' AS nullable,
        NULLIF(CAST(c.column_default AS CHAR), 'NULL') AS `default`,
        c.column_key = 'PRI' AS primary_key,
        (SELECT GROUP_CONCAT(k.referenced_table_name, '.', k.referenced_column_name SEPARATOR ', ')
         FROM information_schema.key_column_usage AS k
         WHERE k.table_schema = DATABASE() AND k.table_name = c.table_name
            AND k.column_name = c.column_name) AS `references`
    FROM information_schema.columns AS c WHERE c.table_schema = DATABASE() AND c.table_name = ?
    ORDER BY c.ordinal_position LIMIT 1000000000 OFFSET ?
    """,
)

OF_SERVERS = {"postgresql": _POSTGRESQL, "mysql": _MYSQL}
