-- A model repository of Triton: NAME/config.pbtxt, and a model in each NAME/VERSION/.
SELECT model, 3 AS reach
FROM (SELECT regexp_extract(folder, '^(.*/\d+)(/model\.\w+)?$', 1) AS model FROM entries WHERE holds = 'model')
SEMI JOIN (FROM entries WHERE name = 'config.pbtxt') ON folder = rtrim(rtrim(model, '0123456789'), '/')
