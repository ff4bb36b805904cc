SELECT
    path,
    'layout' AS subject,
    CASE value
        WHEN 'model_json' THEN 'it has the model.json layout of early TorchScript, which torch reads only up to 1.10'
        ELSE 'it has the zip layout that only torch 1.4 wrote, and that current releases cannot load'
    END AS message,
    CASE value
        WHEN 'model_json' THEN 'convert it with `torch.jit.load(FILE).save(OUT)` in torch 1.10'
        ELSE 'convert it with `torch.save(torch.load(FILE), OUT)` in torch 1.4'
    END AS fix
FROM stored.metadata JOIN stored.live_artifacts USING (entry)
WHERE status = 'ok' AND key = 'layout' AND value IN ('model_json', 'tensors_folder')
