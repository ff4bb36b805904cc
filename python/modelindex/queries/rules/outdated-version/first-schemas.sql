SELECT
    path,
    'loader' AS subject,
    CASE format
        WHEN 'onnx' THEN 'it imports no opset, as before IR version 3, and ONNX Runtime refuses that'
        ELSE format('its schema version is {}, and LiteRT reads only 3', format_version)
    END AS message,
    'export it again from its source with a current release' AS fix
FROM artifacts
WHERE status = 'ok' AND (format = 'onnx' AND opsets IS NULL OR format = 'tflite' AND try_cast(format_version AS INT) < 3)
