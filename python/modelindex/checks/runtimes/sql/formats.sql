CREATE OR REPLACE TABLE formats AS
SELECT unnest(from_json($1, '[{
    "format": "VARCHAR", "own_suffix": "VARCHAR", "calls": ["VARCHAR"], "loaders": ["VARCHAR"]
}]'), max_depth := 2);
