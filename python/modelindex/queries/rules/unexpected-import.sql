-- A pickle that names a global outside the allow list.
-- severity: warning
--
-- ## What it finds
-- A global that can start a process, touch files, use the network or evaluate code is a warning. Any other global
-- outside the allow list, such as a class of the training script, is a note. The list holds what torch, numpy,
-- scikit-learn and joblib write for tensors, containers and stock layers, and transformers, accelerate and Lightning
-- for a run's settings. The global is the finding's subject. Damaged files count too: a loader runs a pickle up to its
-- fault.
--
-- ## Example
-- A pickle that calls `os.system` is a warning. `torch.save(net)` of your own class is a note.
--
-- ## Why it matters
-- Loading a pickle imports its globals and may call them. A name is all that this rule sees: a finding does not show
-- ill intent, and a file without findings may still do harm when it is loaded.
--
-- ## Remedy
-- `modelindex show-pickle FILE` shows each call and its arguments without running it. Add the globals that you expect
-- to `allowed-imports` in the policy. A state dict or a safetensors file needs none.
SELECT
    path,
    name AS subject,
    coalesce(min(member) FILTER (regexp_matches(member, '[._]')), 'its pickle')
    || ' names ' || name || ', which ' || CASE reach
        WHEN 'process' THEN 'can start or control processes'
        WHEN 'file' THEN 'can read or write files'
        WHEN 'network' THEN 'can use the network'
        WHEN 'eval' THEN 'can load, look up or evaluate any code'
        ELSE 'is not on the allow list'
    END AS message,
    CASE reach
        WHEN 'unlisted' THEN 'if you expect it, add it to `allowed-imports` in the policy; or save only the state dict'
        ELSE 'before anyone loads it, see the call with `modelindex show-pickle FILE`; if you expect it, waive the '
            || 'finding or add the name to `allowed-imports` in the policy'
    END AS fix,
    if(reach = 'unlisted', 'note', 'warning') AS severity
FROM imports JOIN policy.unexpected_imports USING (name)
GROUP BY path, name, reach
