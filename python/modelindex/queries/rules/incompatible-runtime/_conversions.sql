-- The refusals that `fix` can lift, and how.
WITH liftable AS (
    SELECT
        path,
        runtime,
        max_bytecode,
        bool_or(subject IN ('no_bytecode', 'flatbuffer') OR try_cast(subject AS INTEGER) < min_bytecode) AS is_resaved,
        bool_or(try_cast(subject AS INTEGER) > max_bytecode) AS is_too_new,
        bool_or(reason = 'debug-records') AS has_debug_records,
        count(*) AS lifted
    FROM policy.refusals JOIN runtimes USING (runtime)
    WHERE max_bytecode >= 4
      AND (reason IN ('no-bytecode', 'bytecode-version', 'debug-records') OR subject = 'flatbuffer')
    GROUP BY ALL
)
-- What a newer torch saves must be lowered again for a lite loader before 1.12.
SELECT path, runtime, lifted, '--runtime ' || split_part(runtime, ' in the app (', 1) AS options, {
    lite: is_resaved IS true,
    bytecode: if(is_too_new OR (is_resaved AND max_bytecode < 9), max_bytecode, NULL),
    strip_debug: has_debug_records OR (is_resaved AND max_bytecode < 9) IS true,
    state_dict: false
} AS conversion
FROM liftable
UNION ALL
SELECT path, runtime, count(*), '--state-dict', {lite: false, bytecode: NULL, strip_debug: false, state_dict: true}
FROM policy.refusals SEMI JOIN (FROM runtime_models WHERE format IN ('torch_checkpoint', 'torch_legacy')) USING (path)
WHERE reason IN ('weights-only', 'weights-only-opcode', 'device', 'main', 'path', 'encoding')
GROUP BY path, runtime
-- These have no form as ordinary tensors.
HAVING NOT bool_or(regexp_matches(subject, '^(torchao\.|torch\.(ScriptObject$|nested\.|distributed\.)|.*\.Uninitialized)'))
