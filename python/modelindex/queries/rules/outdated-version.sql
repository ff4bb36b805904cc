-- A model in a format generation that its framework has replaced, or below a minimum version.
-- severity: warning
--
-- ## What it finds
-- | Subject | Fires on |
-- |---|---|
-- | `bytecode` | lite bytecode below 8 |
-- | `legacy` | the stream or tar format of `torch.save` before 1.6 |
-- | `layout` | TorchScript with model.json, the zip that only torch 1.4 wrote, a .nb from Paddle-Lite 2.6 or older |
-- | `loader` | an ETRecord, .pt2, .pte or .ptd that today's loader refuses |
-- | `paddle` | a protobuf program from before Paddle 3.0. One that Paddle 3 was told to write is a note |
-- | a key of `[minimum-versions]` | a version below that minimum |
--
-- A model is not outdated if a runtime that it must load on takes nothing newer: bytecode 7 is right for
-- `torch-lite==1.10`, and a .pdmodel for `paddle==2.6`. The `bytecode` and `paddle` minimums replace the defaults, so
-- they can lower them too. TorchScript's archive version follows the operators in use, is no age, and is never judged.
--
-- ## Why it matters
-- Frameworks drop old generations: torch 1.12 stopped reading bytecode 3, and Paddle 3 reads protobuf only behind a
-- flag. A file is easiest to convert while a release that reads it still installs.
--
-- ## Remedy
-- `modelindex fix FILE -o OUT` converts legacy checkpoints and Paddle programs, and with `--bytecode N` lite models.
-- The others must be exported again from their source.
WITH
    models AS (
        SELECT entry, path, format, format_version, bytecode_version, producer_version
        FROM stored.live_artifacts
        WHERE status = 'ok'
    ),
    facts AS (
        SELECT path, format, key, value FROM stored.metadata JOIN models USING (entry)
        WHERE key IN ('outdated', 'layout', 'opset')
    ),
    -- The newest generation that all of a model's runtimes take.
    ceilings AS (
        SELECT
            path,
            min(max_bytecode) AS bytecode,
            min(release) FILTER (loader = 'torch') AS torch,
            min(release) FILTER (loader = 'paddle') AS paddle,
            list(runtime) FILTER (release IS NOT NULL) AS known_runtimes
        FROM policy.runtimes
        JOIN (SELECT * REPLACE (policy.version(release) AS release) FROM runtimes) USING (runtime)
        JOIN models USING (path)
        WHERE list_contains(formats, format) AND (bytecode_version IS NULL OR max_bytecode < 9)
          AND format NOT IN ('torch_checkpoint', 'torchscript')
        GROUP BY path
    ),

    kinds(name, format, label) AS (VALUES
        ('bytecode', 'torch_lite', 'its bytecode version is'),
        ('bytecode', 'torch_lite_flatbuffer', 'its bytecode version is'),
        ('torch-export', 'torch_export', 'it was exported by torch'),
        ('paddle', 'paddle_program', 'it is a protobuf program of Paddle'),
        ('paddle-pir', 'paddle_pir', 'its PIR version is'),
        ('paddle-lite', 'paddle_lite', 'it was written by Paddle-Lite'),
        ('onnx', 'onnx', 'its IR version is'),
        ('onnx-opset', 'onnx', 'its opset is'),
        ('gguf', 'gguf', 'its GGUF version is'),
        ('tflite', 'tflite', 'its schema version is'),
        ('scikit-learn', 'pickle', 'it was saved by scikit-learn')
    ),
    minimums(scope, name, minimum) AS (
        FROM policy.minimums UNION ALL VALUES (-1, 'bytecode', '8'), (-1, 'paddle', '3.0')
    ),
    fleet_minimums AS (SELECT name, arg_max(minimum, scope) AS minimum FROM minimums WHERE scope <= 0 GROUP BY name),
    target_minimums AS (
        SELECT path, name, arg_max(minimum, scope) AS minimum
        FROM minimums JOIN policy.matches USING (scope)
        GROUP BY ALL
    ),
    opsets AS (
        SELECT path, min(split_part(value, ':', 2)) AS opset FROM facts
        WHERE key = 'opset' AND starts_with(value, 'ai.onnx:')
        GROUP BY path
    ),
    versions AS (
        SELECT path, name, label, ceilings.paddle, ceilings.bytecode IS NOT NULL AS has_old_loader,
            CASE
                WHEN name = 'bytecode' THEN bytecode_version::VARCHAR
                WHEN name = 'onnx-opset' THEN opset
                WHEN name IN ('paddle-pir', 'onnx', 'gguf', 'tflite') THEN format_version
                ELSE producer_version
            END AS version,
            coalesce(target_minimums.minimum, fleet_minimums.minimum) AS wanted,
            CASE
                WHEN name = 'bytecode' AND bytecode < try_cast(wanted AS DOUBLE) THEN bytecode::VARCHAR ELSE wanted
            END AS least
        FROM models
        JOIN (FROM kinds SEMI JOIN minimums USING (name)) USING (format)
        LEFT JOIN fleet_minimums USING (name)
        LEFT JOIN target_minimums USING (path, name)
        LEFT JOIN opsets USING (path)
        LEFT JOIN ceilings USING (path)
    ),
    -- A fleet has few distinct versions, and comparing one takes a regular expression.
    compared AS (
        SELECT version, least, policy.version(version) < policy.version(least) AS is_below,
            policy.version(least) >= [3] AS wants_pir
        FROM (SELECT DISTINCT version, least FROM versions WHERE least IS NOT NULL)
    ),
    held AS (
        SELECT versions.*, is_below, name = 'paddle' AND wants_pir AS wants_pir
        FROM versions
        JOIN compared ON versions.version IS NOT DISTINCT FROM compared.version AND versions.least = compared.least
    )

SELECT
    path,
    name AS subject,
    CASE
        WHEN version IS NULL THEN 'it is a protobuf program, which Paddle 3.0 replaced with PIR'
        WHEN NOT is_below THEN format('{} {}, which writes PIR by default', label, version)
        WHEN least <> wanted THEN format('{} {}; its runtime reads up to {}', label, version, least)
        ELSE format('{} {}; the minimum is {}', label, version, least)
    END AS message,
    CASE
        WHEN name = 'bytecode' THEN format(
            'run `modelindex fix FILE -o OUT --bytecode {}{}` with torch 1.13 or 2.10 '
                || '(2.13 loads no prepacked model){}',
            least,
            if(has_old_loader, ' --strip-debug', ''),
            if(has_old_loader, '', '; if an older runtime needs it as it is, name that runtime in the policy')
        )
        WHEN wants_pir
            THEN 'run `modelindex fix FILE -o OUT` with Paddle 3 (for a training program, add --fetch NAME); '
            || 'if Paddle 2 serves it, name that runtime in the policy'
        ELSE 'export it again with a newer release'
    END AS fix,
    if(is_below IS false, 'note', 'warning') AS severity,
    if(name = 'bytecode', {bytecode: try_cast(least AS INTEGER), strip_debug: has_old_loader}, NULL) AS conversion
FROM held
WHERE (is_below OR wants_pir) AND NOT (wants_pir AND coalesce(paddle < [3], false))

UNION ALL
SELECT
    path,
    'legacy',
    'it is in the format that torch.save wrote before the zip of 1.6',
    'run `modelindex fix FILE -o OUT`, which saves it as a zip and needs torch 1.6 or later',
    'warning',
    NULL
FROM models LEFT JOIN ceilings USING (path)
WHERE format = 'torch_legacy' AND NOT coalesce(torch < [1, 6], false)

UNION ALL
SELECT
    path,
    'layout',
    CASE value
        WHEN 'model_json' THEN 'it has the model.json layout of early TorchScript, which torch reads only up to 1.10'
        ELSE 'it has the zip layout that only torch 1.4 wrote, and that current releases cannot load'
    END,
    CASE value
        WHEN 'model_json' THEN 'convert it with `torch.jit.load(FILE).save(OUT)` in torch 1.10'
        ELSE 'convert it with `torch.save(torch.load(FILE), OUT)` in torch 1.4'
    END,
    'warning',
    NULL
FROM facts
WHERE key = 'layout' AND value IN ('model_json', 'tensors_folder')

UNION ALL
SELECT
    path,
    'layout',
    'it is in the format of Paddle-Lite 2.6 and older, which only the release that wrote it loads',
    'convert its source model again with the `paddle_lite_opt` of the release that will load it',
    'warning',
    NULL
FROM models
WHERE format = 'paddle_lite' AND format_version = '0'

UNION ALL
SELECT
    path,
    'loader',
    string_agg(value, '. Also, ' ORDER BY value),
    CASE format
        WHEN 'etrecord'
            THEN 'generate the record again with a current ExecuTorch, or read it with the one that wrote it'
        ELSE 'export it again from its source with a current release'
    END,
    'warning',
    NULL
FROM facts
WHERE key = 'outdated' AND path NOT IN (
    -- These generations exclude each other: a release that loads the old one cannot load the new. Not so for a .pte.
    SELECT path
    FROM (SELECT path, unnest(known_runtimes) AS runtime FROM ceilings)
    ANTI JOIN policy.refusals USING (path, runtime)
    JOIN models USING (path)
    WHERE format IN ('etrecord', 'torch_export', 'executorch_ptd')
)
GROUP BY path, format
