WITH lost AS (
    SELECT *, zero_tail_bytes = size_bytes AS is_whole FROM suspects
    WHERE zero_tail_bytes > 0 AND NOT (is_mask OR may_be_data OR optimizer_state)
        AND NOT regexp_matches(lower(label), 'lora_?(b|up|embedding_a)|zero|controlnet_|cache|token_type|(^|[._])gate$')
        AND len(sizes) >= 2 AND NOT regexp_matches(dtype, '^(bool|u?int(16|32|64))$')
)
SELECT
    path,
    'zero-tail' AS subject,
    'the file ends in zeros where the values of ' || policy.first_few(list(label), 3) || ' should be' AS message,
    'download or copy it again; waive this if the zeros are meant' AS fix,
    if(count(*) > 1, 'error', 'warning') AS severity
FROM lost
-- A vocabulary is padded by whole rows, but a download stops anywhere.
WHERE is_whole OR zero_tail_bytes >= 4096
    AND (zero_tail_bytes % (size_bytes // sizes[1]) > 0 AND zero_tail_bytes % (size_bytes // sizes[-1]) > 0
        OR zero_tail_bytes > size_bytes / 4)
GROUP BY path
