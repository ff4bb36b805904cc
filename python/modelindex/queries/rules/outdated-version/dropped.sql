SELECT
    path,
    'operator' AS subject,
    policy.first_few(list(DISTINCT message), 3) AS message,
    CASE format
        WHEN 'onnx' THEN 'export it again, or raise its opset with `onnx.version_converter.convert_version`'
        ELSE 'convert it again from its source with a current release'
    END AS fix
FROM (SELECT path, format, unnest(operator_calls) AS call FROM artifacts WHERE status = 'ok')
JOIN policy.dropped_calls USING (format, call)
GROUP BY path, format
