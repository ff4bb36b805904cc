-- The file that stands for each model: its largest of weights, in the format that a loader takes by default.
SELECT models.*, main.path
FROM models LEFT JOIN (SELECT model, path, format, size_bytes FROM model_files JOIN artifacts USING (path) WHERE part = 'weights')
    AS main USING (model)
QUALIFY row_number() OVER (
    PARTITION BY model ORDER BY main.path = model DESC, main.format = models.format DESC, main.size_bytes DESC, main.path
) = 1
