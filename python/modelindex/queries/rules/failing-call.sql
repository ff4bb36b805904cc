-- A model that a named runtime loads, but with a call that fails there.
-- severity: warning
--
-- ## What it finds
-- Bytecode that passes an operator more arguments than the runtime's version of it takes, and code that names a CUDA
-- device on a runtime without one. For Paddle, a missing operator in a branch or loop. A model that the runtime
-- refuses is left to `incompatible-runtime`. There is one finding for each model and runtime, which is its subject.
--
-- ## Example
-- TorchScript that calls `x.to("cuda")` in `forward`, checked with `--runtime torch==2.10+cpu`.
--
-- ## Why it matters
-- The lite interpreter does not count arguments when it loads a model. The app starts, and fails when it first reaches
-- the call. A call in a branch that is never taken does no harm, which only running the model can tell.
--
-- ## Remedy
-- Export the model again with the release that will load it, or ship a newer runtime.
SELECT
    path,
    runtime AS subject,
    arg_min(message, calls.subject) || ', so the model loads, and fails if it reaches that call'
        || policy.more(count(*), 1, joint := '. And') AS message,
    arg_min(fix, calls.subject) AS fix
FROM policy.failing_calls calls
ANTI JOIN policy.refusals USING (path, runtime)
GROUP BY path, runtime
