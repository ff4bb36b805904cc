-- Each version that has a minimum: the one that the policy wants, and the least that also suits the model's runtimes.
WITH kinds(name, format, label) AS (VALUES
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
), minimums(scope, name, minimum) AS (
    FROM policy.minimums UNION ALL VALUES (-1, 'bytecode', '8'), (-1, 'paddle', '3.0')
), fleet_minimums AS (
    SELECT name, arg_max(minimum, scope) AS minimum FROM minimums WHERE scope <= 0 GROUP BY name
), target_minimums AS (
    SELECT path, name, arg_max(minimum, scope) AS minimum FROM minimums JOIN policy.matches USING (scope) GROUP BY ALL
), held AS (
    SELECT path, name, label,
        CASE
            WHEN name = 'bytecode' THEN bytecode_version::VARCHAR
            WHEN name = 'onnx-opset' THEN opset::VARCHAR
            WHEN name IN ('paddle-pir', 'onnx', 'gguf', 'tflite') THEN format_version
            ELSE producer_version
        END AS version,
        coalesce(target_minimums.minimum, fleet_minimums.minimum) AS wanted,
        if(name = 'bytecode' AND bytecode < try_cast(wanted AS DOUBLE), bytecode::VARCHAR, wanted) AS least
    FROM stored.live_artifacts
    JOIN (FROM kinds SEMI JOIN minimums USING (name)) USING (format)
    LEFT JOIN fleet_minimums USING (name)
    LEFT JOIN target_minimums USING (path, name)
    LEFT JOIN ceilings USING (path)
    WHERE status = 'ok'
), compared AS (
    -- A fleet has few distinct versions, and comparing one takes a regular expression.
    SELECT version, least, policy.version(least) AS least_parts, policy.version(version) < least_parts AS is_below
    FROM (SELECT DISTINCT version, least FROM held WHERE least IS NOT NULL)
)
SELECT held.*, is_below, name = 'paddle' AND least_parts >= [3] AS wants_pir,
    format('{} {}; {} {}', label, held.version, if(held.least = wanted, 'the minimum is', 'its runtime reads up to'),
        held.least) AS shortfall
FROM held JOIN compared ON held.version IS NOT DISTINCT FROM compared.version AND held.least = compared.least
