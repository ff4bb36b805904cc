-- Each need that models have of one loader, with those models. The family's NEEDS are put in.
WITH
    models AS NOT MATERIALIZED (FROM runtime_models WHERE loader = '{loader}'),
    facts AS NOT MATERIALIZED (SELECT loader, calls, a.* FROM models JOIN stored.live_artifacts a USING (entry)),
    pickled AS NOT MATERIALIZED (FROM models JOIN stored.imports USING (entry)),
    called AS NOT MATERIALIZED (FROM models JOIN stored.operators USING (entry)),
    unpickled AS NOT MATERIALIZED (
        SELECT entry, loader, format, json_object(
            'format', format, 'imports', coalesce(imports, []), 'opcodes', coalesce(pickle_opcodes, []),
            'traits', coalesce(pickle_traits, []), 'layout', file_layout, 'calls', calls
        )::VARCHAR AS pickle
        FROM (FROM facts WHERE format IN ('pickle', 'torch_checkpoint', 'torch_legacy'))
        LEFT JOIN (
            SELECT entry, list_sort(list(name)) AS imports FROM pickled
            WHERE format IN ('pickle', 'torch_checkpoint', 'torch_legacy') GROUP BY entry
        ) USING (entry)
    )
SELECT loader, format, kind, subject, amount::BIGINT AS amount, list(entry) AS entries
FROM ({needs}) AS needs(entry, loader, format, kind, subject, amount)
WHERE subject IS NOT NULL AND amount IS NOT NULL
GROUP BY ALL
