-- A runtime that is packed in apps is asked only about their models.
CREATE OR REPLACE TABLE runtime_paths AS
SELECT fields[1] AS runtime, fields[2] AS path FROM (SELECT unnest(from_json(?, '[["VARCHAR"]]')) AS fields)
