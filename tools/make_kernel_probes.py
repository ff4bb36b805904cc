"""Write the programs that `runtime dump` runs to find ExecuTorch's faulty kernels. It needs torch and executorch."""

from pathlib import Path

import torch
from executorch.exir import EdgeCompileConfig, to_edge

FOLDER = Path(__file__).parents[1] / "python/modelindex/frameworks/describers/probes"
MODULES = {
    "dropout": torch.nn.Dropout(0.5),
    "batch_norm": torch.nn.BatchNorm1d(2, affine=False, track_running_stats=False),
}

FOLDER.mkdir(exist_ok=True)
for name, module in MODULES.items():
    exported = torch.export.export(module.train(), (torch.ones(32, 2),))
    program = to_edge(exported, compile_config=EdgeCompileConfig(_check_ir_validity=False)).to_executorch()
    (FOLDER / f"{name}.pte").write_bytes(program.buffer)
