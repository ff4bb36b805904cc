SELECT
    path,
    'layout' AS subject,
    CASE file_layout
        WHEN 'model_json' THEN 'it has the model.json layout of early TorchScript, which torch reads only up to 1.10'
        ELSE 'it has the zip layout that only torch 1.4 wrote, and that current releases cannot load'
    END AS message,
    CASE file_layout
        WHEN 'model_json' THEN 'convert it with `torch.jit.load(FILE).save(OUT)` in torch 1.10'
        ELSE 'convert it with `torch.save(torch.load(FILE), OUT)` in torch 1.4'
    END AS fix
FROM artifacts
WHERE status = 'ok' AND file_layout IN ('model_json', 'tensors_folder')
