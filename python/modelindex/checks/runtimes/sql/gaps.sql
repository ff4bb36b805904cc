-- The distinct needs that a runtime does not meet.
CREATE OR REPLACE TABLE runtime_gaps AS
SELECT unnest(from_json($1, '[{
    "runtime": "VARCHAR", "loader": "VARCHAR", "kind": "VARCHAR", "needed": "VARCHAR", "amount": "BIGINT",
    "reason": "VARCHAR", "subject": "VARCHAR", "message": "VARCHAR", "fix": "VARCHAR", "loads": "BOOLEAN"
}]'), max_depth := 2);
