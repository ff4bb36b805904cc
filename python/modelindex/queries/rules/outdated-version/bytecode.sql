SELECT
    path,
    'bytecode' AS subject,
    shortfall AS message,
    format(
        'run `modelindex fix FILE -o OUT --bytecode {}{}` with torch 1.13 or 2.10 (2.13 loads no prepacked model){}',
        least,
        if(has_old_loader, ' --strip-debug', ''),
        if(has_old_loader, '', '; if an older runtime needs it as it is, name that runtime in the policy')
    ) AS fix,
    {bytecode: try_cast(least AS INTEGER), strip_debug: has_old_loader} AS conversion
FROM (SELECT *, ceilings.bytecode IS NOT NULL AS has_old_loader FROM versions LEFT JOIN ceilings USING (path))
WHERE name = 'bytecode' AND is_below
