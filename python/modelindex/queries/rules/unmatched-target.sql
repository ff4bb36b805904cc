-- A glob of a target in the policy that matches no model.
-- severity: warning
--
-- ## What it finds
-- Each such glob, as the finding's subject; its path is the policy file. It is only a note when `check` is given
-- paths, since a few files seldom meet every target. No baseline hides this rule.
--
-- ## Example
-- `paths = ["/models/andriod/**"]`
--
-- ## Why it matters
-- After a typo or a renamed folder, the target's runtimes judge nothing and the check passes.
--
-- ## Remedy
-- Correct the glob or remove it. `modelindex query "SELECT path FROM artifacts"` shows how paths are spelled.
SELECT
    file AS path,
    pattern AS subject,
    format('`{}`{} matches no model', pattern, if(target = pattern, '', ' of the target ' || target))
        || if(on_paths, ' among those given', '') AS message,
    'correct the glob, or remove it from the policy' AS fix,
    if(on_paths, 'note', 'warning') AS severity
FROM policy.globs, policy.settings
WHERE matches = 0
