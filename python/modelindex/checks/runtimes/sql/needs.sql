-- What each model needs of each loader. judge.py has a function for each kind, and features.py words each feature.
CREATE OR REPLACE VIEW runtime_needs AS
WITH
    models AS NOT MATERIALIZED (FROM runtime_models),
    facts AS NOT MATERIALIZED (SELECT loader, a.* FROM models JOIN stored.live_artifacts a USING (entry)),
    pickled AS NOT MATERIALIZED (SELECT m.*, member, name FROM models m JOIN stored.imports USING (entry)),

    features(path, loader, format, feature) AS (
        SELECT path, loader, format, unnest(CASE loader
            WHEN 'torch' THEN [
                CASE format
                    WHEN 'torch_lite_flatbuffer' THEN 'flatbuffer'
                    WHEN 'torch_package' THEN 'package'
                    WHEN 'torch_export' THEN 'export'
                END,
                CASE file_layout
                    WHEN 'model_json' THEN 'model_json'
                    WHEN 'tensors_folder' THEN 'tensors_folder'
                    WHEN 'pickled_weights' THEN 'export_archive'
                    WHEN 'raw_weights' THEN 'export_raw_weights'
                END,
                CASE WHEN prepacked THEN 'prepacked' END,
                CASE WHEN NOT default_model THEN 'export_other_name' END,
                CASE WHEN source_code = 'stripped' THEN 'no_source_code' END
            ].list_concat(script_syntax)
            WHEN 'torch-lite' THEN [
                CASE format WHEN 'torch_lite_flatbuffer' THEN 'flatbuffer' WHEN 'torchscript' THEN 'no_bytecode' END,
                CASE WHEN prepacked THEN 'prepacked' END,
                CASE WHEN debug_format = 'string_table' THEN 'debug_string_table' END
            ].list_concat(bytecode_types)
            WHEN 'executorch' THEN [
                CASE WHEN NOT constant_segment THEN 'constant_buffer' END,
                CASE
                    WHEN file_layout = 'tensor_table' OR outdated_data_files IS NOT NULL THEN 'ptd_tensors'
                    WHEN file_layout = 'named_data' OR data_files IS NOT NULL THEN 'ptd_named_data'
                END,
                CASE
                    WHEN generation = '2023' THEN 'etrecord_2023'
                    WHEN generation = '0.x' THEN 'etrecord_unnamed_nodes'
                    WHEN generation IN ('1.0', '1.2') THEN 'etrecord_named_nodes'
                END,
                CASE WHEN representative_inputs = 'pickle' THEN 'etrecord_inputs' END,
                CASE WHEN 'pickle' IN (reference_outputs, representative_inputs) THEN 'etrecord_pickled_values' END,
                CASE WHEN 'torch_save' IN (reference_outputs, representative_inputs) THEN 'etrecord_saved_values' END
            ]
            WHEN 'paddle' THEN [
                CASE WHEN format = 'paddle_pir' THEN 'pir' END,
                CASE WHEN list_bool_or([starts_with(it, 'onednn_op.') FOR it IN fused_operators]) THEN 'onednn_dialect' END
            ]
        END)
        FROM facts
        UNION ALL
        SELECT path, loader, format, 'enum_constant' FROM pickled
        WHERE loader = 'torch-lite' AND member = 'bytecode.pkl'
          AND starts_with(name, '__torch__.') AND NOT starts_with(name, '__torch__.torch.classes.')
          AND entry IN (SELECT entry FROM facts WHERE list_contains(script_syntax, 'Enum'))
        UNION ALL
        SELECT path, loader, format, 'object_constants' FROM pickled
        WHERE loader = 'torch' AND member = 'constants.pkl' AND starts_with(name, '__torch__.')
        UNION ALL
        SELECT path, loader, format, 'pir_wide_pooling' FROM models JOIN stored.operators USING (entry)
        WHERE format = 'paddle_pir' AND try_cast(format_version AS BIGINT) >= 2 AND name = 'pd_op.pool2d'
        UNION ALL
        SELECT path, loader, format, 'old_identifier' FROM models
        WHERE format_version <> CASE format
            WHEN 'executorch_pte' THEN 'ET12' WHEN 'executorch_ptd' THEN 'FT01' WHEN 'executorch_bundled' THEN 'BP08'
        END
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

SELECT path, loader, format, 'feature' AS kind, feature AS subject, 0::BIGINT AS amount
FROM features WHERE feature IS NOT NULL
UNION ALL
SELECT path, loader, format, 'version', name, version FROM versions WHERE version IS NOT NULL
UNION ALL
-- The full torch compiles a zip's source code, and never reads its bytecode.
SELECT path, loader, format, 'call', unnest(string_split(script_calls, ' ')), 0 FROM facts WHERE loader = 'torch'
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
SELECT path, loader, format, 'class', unnest(custom_classes), 0 FROM facts WHERE format <> 'torch_export'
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
SELECT path, loader, format, 'data', missing_keys[1], len(missing_keys) FROM facts WHERE missing_keys IS NOT NULL;
