SELECT
    path,
    'legacy' AS subject,
    'it is in the format that torch.save wrote before the zip of 1.6' AS message,
    'run `modelindex fix FILE -o OUT`, which saves it as a zip and needs torch 1.6 or later' AS fix
FROM artifacts LEFT JOIN ceilings USING (path)
WHERE status = 'ok' AND format = 'torch_legacy' AND NOT coalesce(torch < [1, 6], false)
