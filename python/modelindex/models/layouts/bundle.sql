-- Formats that are folders: TensorFlow's SavedModel, and Core ML's .mlpackage and .mlmodelc.
SELECT coalesce(nullif(regexp_extract(folder, '^.*\.(mlpackage|mlmodelc)\b'), ''), folder) AS model, 2 AS reach
FROM entries
WHERE (name = 'saved_model.pb' AND holds = 'model')
    OR (format = 'coreml' AND regexp_matches(folder, '\.(mlpackage|mlmodelc)(/|$)'))
