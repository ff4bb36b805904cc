WITH causes AS (
    SELECT path, CASE
        WHEN absent_weights = 'skip_data' THEN [
            'it was saved under skip_data(), so its weights were never written', 'save it again without skip_data()'
        ]
        WHEN absent_weights = 'unzipped' THEN [
            'it is the pickle of an unzipped torch file, and no loader takes it alone',
            'use the file as torch saved it, or zip its folder again'
        ]
        WHEN tensor_count = 0 AND (format = 'safetensors' OR regexp_matches(path, '(adapter|pytorch)_model[^/]*\.bin$'))
            THEN ['it holds no tensors', 'save it again, and check that the state dict is not empty']
        WHEN file_layout = 'program_only' THEN [
            'it has a program and no weights: it was saved with program_only=True, or they were lost',
            'put its weights beside it, or waive this if it is meant'
        ]
    END AS cause, file_layout
    FROM artifacts WHERE status = 'ok'
)
SELECT path, 'absent' AS subject, cause[1] AS message, cause[2] AS fix,
    if(file_layout = 'program_only', 'warning', 'error') AS severity
FROM causes WHERE cause IS NOT NULL
