-- Ollama's store: manifests/HOST/NAMESPACE/NAME/TAG names a file in blobs/, which is the model.
SELECT regexp_replace(folder, '/manifests(/[^/]+){3}$', '/blobs/') || settings['blob'] AS model, 0 AS reach,
    regexp_replace(regexp_extract(folder, '[^/]+/[^/]+$'), '^library/', '') || ':' || entries.name AS name
FROM entries WHERE settings['blob'] IS NOT NULL
