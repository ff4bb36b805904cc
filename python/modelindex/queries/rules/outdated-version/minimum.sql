SELECT path, name AS subject, shortfall AS message, 'export it again with a newer release' AS fix
FROM versions
WHERE is_below AND name <> 'bytecode' AND NOT wants_pir
