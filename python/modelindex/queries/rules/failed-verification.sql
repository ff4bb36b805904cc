-- A model that its real loader refused or crashed on, when `modelindex verify` tried it.
-- severity: error
--
-- ## What it finds
-- The models whose latest row in `verifications` is `refused` or `crashed`. One that loads, but `failed` to run on
-- made-up inputs, is a warning. One that a time or memory limit `stopped` is a note. The subject is the framework.
-- A changed file has no row until it is verified again, and a damaged one is left to the rule `damaged`.
--
-- ## Example
-- `modelindex verify` under torch 2.13 is refused a model that `optimize_for_mobile` prepacked.
--
-- ## Why it matters
-- `incompatible-runtime` predicts a refusal from static facts. This is the loader's own answer.
--
-- ## Remedy
-- `modelindex runtime which FILE` says which releases load the model. If the environment was at fault, as when it
-- lacks a library of custom operators, verify again with `--again` and `--import MODULE`, or with another `--python`.
SELECT
    path,
    framework AS subject,
    format(
        CASE result
            WHEN 'refused' THEN '{} {} refused it: {}'
            WHEN 'failed' THEN '{} {} loaded it, but could not run it: {}'
            ELSE '{} {} did not get through it: {}'
        END,
        framework, framework_version, message
    ) AS message,
    CASE result
        WHEN 'failed' THEN 'try it on real inputs with `modelindex probe FILE --feed INPUTS.npz`'
        WHEN 'stopped' THEN 'run `modelindex verify` with a higher --timeout or --memory'
        ELSE 'export it again for that release, or load it with the release that wrote it'
    END AS fix,
    CASE result WHEN 'failed' THEN 'warning' WHEN 'stopped' THEN 'note' ELSE 'error' END AS severity
FROM (FROM verifications QUALIFY row_number() OVER (PARTITION BY path ORDER BY verified_at DESC) = 1)
SEMI JOIN (FROM artifacts WHERE status = 'ok') USING (path)
WHERE result NOT IN ('loaded', 'ran')
