-- optimize_for_mobile always freezes the module that it is given.
SELECT
    path,
    'a submodule has prepacked weights, but its root module was never optimized' AS message,
    'if the rest of it does much of the work, optimize the whole module, not its parts' AS fix,
    'note' AS severity
FROM artifacts
WHERE status = 'ok' AND format = 'torchscript' AND NOT mobile_optimized AND prepacked AND frozen IS NULL
