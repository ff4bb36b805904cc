-- The folder that `log_model` and `save_model` write. MLmodel names the file that holds the model itself, or a folder.
SELECT folder AS model, 3 AS reach, if(present IS NULL AND contains(data, '.'), data || ' is missing', NULL) AS fault
FROM (SELECT folder, settings['data'] AS data FROM entries WHERE name = 'MLmodel')
LEFT JOIN (SELECT path AS present FROM entries UNION ALL SELECT folder FROM weight_folders)
    ON present = folder || '/' || data
