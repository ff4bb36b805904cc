SELECT
    path,
    'layout' AS subject,
    'it is in the format of Paddle-Lite 2.6 and older, which only the release that wrote it loads' AS message,
    'convert its source model again with the `paddle_lite_opt` of the release that will load it' AS fix
FROM artifacts
WHERE status = 'ok' AND format = 'paddle_lite' AND format_version = '0'
