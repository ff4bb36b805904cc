-- Batch norm that could be folded into the convolution before it.
-- severity: warning
--
-- ## What it finds
-- A batch norm that alone reads a convolution's result, in a lite, mobile-optimized TorchScript, .pte or Paddle-Lite
-- model. ONNX Runtime and Paddle's predictor fold as they load, and a .pt2 is still to be lowered, so those are no finding.
-- A lite model that was never optimized is left to `unoptimized`.
--
-- ## Example
-- A ResNet that is lowered with `to_edge` and no partitioner.
--
-- ## Why it matters
-- Each one is another pass over the activations, and keeps the convolution from fusing with what follows.
--
-- ## Remedy
-- For TorchScript and lite models, `modelindex fix FILE -o OUT --optimize` folds it and compares the outputs:
-- `optimize_for_mobile` alone folds a traced convolution without bias wrongly. For the others, fold it before the export
-- with `torch.fx.experimental.optimization.fuse`, or let the delegate or `paddle_lite_opt` do so.
SELECT
    path,
    'its batch norm is not folded into the convolutions: ' || listed AS message,
    CASE
        WHEN format LIKE 'paddle%' THEN 'run `paddle_lite_opt` again, without discarding `lite_conv_bn_fuse_pass`'
        WHEN format LIKE 'executorch%' THEN 'export `torch.fx.experimental.optimization.fuse(model.eval())`, '
            || 'or let `XnnpackPartitioner()` take the batch norms too'
        ELSE 'run `modelindex fix FILE -o OUT --optimize` on the model as it was before `optimize_for_mobile`'
    END AS fix
FROM saved_query('_waste')
ANTI JOIN (FROM artifacts WHERE NOT mobile_optimized AND prepacked IS NULL) USING (path)
WHERE kind = 'unfolded-batch-norm'
