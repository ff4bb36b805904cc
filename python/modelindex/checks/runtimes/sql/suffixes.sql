CREATE OR REPLACE TABLE suffixes AS
SELECT fields[1] AS suffix, fields[2] AS trust, fields[3] AS format
FROM (SELECT unnest(from_json(?, '[["VARCHAR"]]')) AS fields)
