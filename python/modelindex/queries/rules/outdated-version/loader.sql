SELECT
    path,
    'loader' AS subject,
    array_to_string(outdated, '. Also, ') AS message,
    CASE format
        WHEN 'etrecord'
            THEN 'generate the record again with a current ExecuTorch, or read it with the one that wrote it'
        WHEN 'ggml' THEN 'convert it to GGUF from its source, or with convert_llama_ggml_to_gguf.py of llama.cpp'
        WHEN 'gguf' THEN 'quantize it again from its source with a current llama.cpp'
        WHEN 'xgboost' THEN 'load it with XGBoost 3.0 or older, and save it under a name that ends in .ubj'
        ELSE 'export it again from its source with a current release'
    END AS fix
FROM artifacts
WHERE status = 'ok' AND outdated IS NOT NULL
  -- These generations exclude each other: a release that loads the old one cannot load the new. Not so for a .pte.
  AND NOT (format IN ('etrecord', 'torch_export', 'executorch_ptd') AND path IN (
    SELECT path FROM (SELECT path, unnest(known_runtimes) AS runtime FROM ceilings)
    ANTI JOIN policy.refusals USING (path, runtime)
  ))
