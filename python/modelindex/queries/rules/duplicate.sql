-- A whole model that is a copy of another.
-- severity: note
--
-- ## What it finds
-- It compares the rows of `models`, with all their `model_files`, so one shard or part is never a finding. Of each set
-- of copies one is kept: one that is in use, or else the oldest. The others are findings, unless a link leads to them,
-- they share a file with another model, they are a run's `best` or `last` or an adapter's base, or they lie in an
-- archive, a cache or a registry. `modelindex query duplicates` lists those too.
--
-- Without `--checksum` it compares only zips, by the sizes and CRCs in their directories. That shows a probable copy,
-- since either one's weights may be corrupt. `modelindex query same-weights` lists equal weights with different code.
--
-- ## Example
-- After `cp best.pt final.pt`, final.pt is a finding. A fine-tuned model that shares a shard with its base is not.
--
-- ## Why it matters
-- Copies cost storage and backup time.
--
-- ## Remedy
-- Run `crawl --checksum`. A finding advises deletion only where SHA-256 has shown every file of the two models equal.
-- A link from outside the crawled folders cannot be seen, so a link in the copy's place is the safer way.
SELECT
    unnest(spare) AS path,
    CASE equality
        WHEN 'probable' THEN 'it is probably a copy of ' || keep
        WHEN 'weights' THEN 'by SHA-256, it has the same weights as ' || keep
            || '; their other files differ or were not compared'
        ELSE if(file_count > 1, format('by SHA-256, all its {} files equal those of ', file_count),
            'it has the same SHA-256 as ') || keep || '; removing the copy saves ' || format_bytes(size_bytes)
    END AS message,
    CASE equality
        WHEN 'probable' THEN 'keep both until `--checksum` has compared every byte'
        WHEN 'weights' THEN 'compare the two folders with `diff -r`, and keep both if anything differs'
        ELSE if(file_count > 1, 'delete all of its files together, or replace them with links',
            'delete it, or replace it with a link')
    END AS fix
FROM saved_query('duplicates')
