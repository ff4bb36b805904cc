-- What exported models should not hold, by model and kind, the most bytes first.
SELECT * EXCLUDE (by_attribute)
FROM saved_query('_waste')
WHERE kind <> 'fragmented' OR path IN (SELECT path FROM saved_query('_fragmented'))
ORDER BY size_bytes DESC NULLS LAST, path, kind
