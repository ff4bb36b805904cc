-- What each model needs of each loader. judge.py has a function for each kind, and features.py words each feature.
CREATE OR REPLACE VIEW runtime_needs AS
WITH
    models AS NOT MATERIALIZED (FROM runtime_models),
    facts AS NOT MATERIALIZED (SELECT m.*, key, value FROM models m JOIN stored.metadata USING (entry)),
    pickled AS NOT MATERIALIZED (SELECT m.*, member, name FROM models m JOIN stored.imports USING (entry)),

    features_by_format(loader, format, feature) AS (VALUES
        ('torch', 'torch_lite_flatbuffer', 'flatbuffer'),
        ('torch', 'torch_package', 'package'),
        ('torch', 'torch_export', 'export'),
        ('torch-lite', 'torch_lite_flatbuffer', 'flatbuffer'),
        ('torch-lite', 'torchscript', 'no_bytecode'),
        ('paddle', 'paddle_pir', 'pir')
    ),
    features_by_fact(loader, key, value, feature) AS (VALUES
        ('torch', 'prepacked', 'true', 'prepacked'),
        ('torch', 'layout', 'model_json', 'model_json'),
        ('torch', 'layout', 'tensors_folder', 'tensors_folder'),
        ('torch', 'layout', 'pickled_weights', 'export_archive'),
        ('torch', 'layout', 'raw_weights', 'export_raw_weights'),
        ('torch', 'default_model', 'false', 'export_other_name'),
        ('torch', 'source_code', 'stripped', 'no_source_code'),
        ('torch-lite', 'prepacked', 'true', 'prepacked'),
        ('torch-lite', 'debug_format', 'string_table', 'debug_string_table'),
        ('executorch', 'constant_segment', 'false', 'constant_buffer'),
        ('executorch', 'layout', 'tensor_table', 'ptd_tensors'),
        ('executorch', 'layout', 'named_data', 'ptd_named_data'),
        ('executorch', 'generation', '2023', 'etrecord_2023'),
        ('executorch', 'generation', '0.x', 'etrecord_unnamed_nodes'),
        ('executorch', 'generation', '1.0', 'etrecord_named_nodes'),
        ('executorch', 'generation', '1.2', 'etrecord_named_nodes'),
        ('executorch', 'reference_outputs', 'pickle', 'etrecord_pickled_values'),
        ('executorch', 'reference_outputs', 'torch_save', 'etrecord_saved_values'),
        ('executorch', 'representative_inputs', 'pickle', 'etrecord_inputs'),
        ('executorch', 'representative_inputs', 'pickle', 'etrecord_pickled_values'),
        ('executorch', 'representative_inputs', 'torch_save', 'etrecord_saved_values')
    ),
    features(path, loader, format, feature) AS (
        SELECT path, loader, format, feature FROM models JOIN features_by_format USING (loader, format)
        UNION ALL
        SELECT path, loader, format, feature FROM facts JOIN features_by_fact USING (loader, key, value)
        WHERE key IN (
            'prepacked', 'layout', 'default_model', 'source_code', 'debug_format', 'constant_segment', 'generation',
            'reference_outputs', 'representative_inputs'
        )
        UNION ALL
        SELECT path, loader, format, value FROM facts WHERE key = 'script_syntax' AND loader = 'torch'
        UNION ALL
        SELECT path, loader, format, value FROM facts WHERE key = 'bytecode_type' AND loader = 'torch-lite'
        UNION ALL
        SELECT path, loader, format, 'enum_constant' FROM pickled
        WHERE loader = 'torch-lite' AND member = 'bytecode.pkl'
          AND starts_with(name, '__torch__.') AND NOT starts_with(name, '__torch__.torch.classes.')
          AND path IN (SELECT path FROM metadata WHERE key = 'script_syntax' AND value = 'Enum')
        UNION ALL
        SELECT path, loader, format, 'object_constants' FROM pickled
        WHERE loader = 'torch' AND member = 'constants.pkl' AND starts_with(name, '__torch__.')
        UNION ALL
        SELECT path, loader, format, 'onednn_dialect' FROM facts
        WHERE key = 'fused_operator' AND starts_with(value, 'onednn_op.')
        UNION ALL
        SELECT path, loader, format, 'pir_wide_pooling' FROM models JOIN stored.operators USING (entry)
        WHERE format = 'paddle_pir' AND try_cast(format_version AS BIGINT) >= 2 AND name = 'pd_op.pool2d'
        UNION ALL
        SELECT path, loader, format, 'old_identifier' FROM models
        WHERE format_version <> CASE format
            WHEN 'executorch_pte' THEN 'ET12' WHEN 'executorch_ptd' THEN 'FT01' WHEN 'executorch_bundled' THEN 'BP08'
        END
        UNION ALL
        SELECT path, loader, format, if(bool_or(key = 'outdated_data_file'), 'ptd_tensors', 'ptd_named_data')
        FROM facts WHERE key IN ('data_file', 'outdated_data_file') GROUP BY path, loader, format
    ),

    versions(path, loader, format, name, version) AS (
        SELECT path, loader, format, 'archive', try_cast(format_version AS BIGINT) FROM models
        WHERE format IN ('torchscript', 'torch_lite', 'torch_checkpoint', 'torch_package')
        UNION ALL
        SELECT path, loader, format, 'bytecode', bytecode_version FROM models
        WHERE loader = 'torch-lite' AND format = 'torch_lite'
        UNION ALL
        SELECT path, loader, format, 'export_schema', try_cast(split_part(format_version, '.', 1) AS BIGINT) FROM models
        WHERE format = 'torch_export'
    )

SELECT path, loader, format, 'feature' AS kind, feature AS subject, 0::BIGINT AS amount FROM features
UNION ALL
SELECT path, loader, format, 'version', name, version FROM versions WHERE version IS NOT NULL
UNION ALL
-- The full torch compiles a zip's source code, and never reads its bytecode.
SELECT path, loader, format, 'call', unnest(string_split(value, ' ')), 0 FROM facts
WHERE key = 'script_calls' AND loader = 'torch'
UNION ALL
SELECT path, loader, format, 'operator', if(format = 'torch_export', exported, name), coalesce(arguments, 0)
FROM models
JOIN (
    SELECT *, CASE WHEN starts_with(name, 'aten.') THEN 'aten::' || replace(name[6:], '.default', '') END AS exported
    FROM stored.operators WHERE delegate IS NULL
) USING (entry)
WHERE CASE format
    WHEN 'torch_lite' THEN loader = 'torch-lite'
    WHEN 'torch_export' THEN exported IS NOT NULL  -- other namespaces are registered by whatever Python has imported
    WHEN 'paddle_pir' THEN starts_with(name, 'pd_op.')
    ELSE format IN ('torch_lite_flatbuffer', 'executorch_pte', 'executorch_bundled', 'paddle_program')
END
UNION ALL
SELECT path, loader, format, 'class', value, 0 FROM facts WHERE key = 'custom_class' AND format <> 'torch_export'
UNION ALL
SELECT path, loader, format, 'global', name, 0 FROM pickled
WHERE format IN ('torch_checkpoint', 'torch_legacy') AND starts_with(name, 'torch.')
UNION ALL
SELECT path, loader, format, 'backend', backend, 0 FROM models JOIN stored.delegates USING (entry)
WHERE format IN ('executorch_pte', 'executorch_bundled')
UNION ALL
SELECT path, loader, format, 'xnnpack_node', name, 0 FROM models JOIN stored.operators USING (entry)
WHERE format IN ('executorch_pte', 'executorch_bundled') AND delegate = 'XnnpackBackend' AND name NOT LIKE 'XNNNode%'
UNION ALL
SELECT path, loader, format, 'data', min(value), count(*) FROM facts WHERE key = 'missing_key'
GROUP BY path, loader, format;
