CREATE OR REPLACE TABLE runtimes AS
SELECT unnest(from_json($1, '[{
    "runtime": "VARCHAR", "loader": "VARCHAR", "release": "VARCHAR", "formats": ["VARCHAR"],
    "min_bytecode": "BIGINT", "max_bytecode": "BIGINT"
}]'), max_depth := 2);
