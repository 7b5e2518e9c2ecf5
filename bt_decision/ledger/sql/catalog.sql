-- Everything in the database $1 that can shape an answer, and its definition.
SELECT 'table', schema_name || '.' || table_name, sql FROM duckdb_tables() WHERE database_name = $1
UNION ALL
SELECT 'view', schema_name || '.' || view_name, sql FROM duckdb_views() WHERE database_name = $1
UNION ALL
SELECT 'index', schema_name || '.' || index_name, sql FROM duckdb_indexes() WHERE database_name = $1
UNION ALL
SELECT 'trigger', schema_name || '.' || trigger_name, sql FROM duckdb_triggers() WHERE database_name = $1
UNION ALL
SELECT 'type', schema_name || '.' || type_name, logical_type FROM duckdb_types()
WHERE database_name = $1 AND NOT internal
UNION ALL
SELECT 'macro', schema_name || '.' || function_name,
       list([parameters::VARCHAR, macro_definition] ORDER BY macro_definition)::VARCHAR
FROM duckdb_functions() WHERE database_name = $1 GROUP BY ALL;
