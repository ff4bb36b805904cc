"""Write the models of the onnx package's own node tests, for runtime_truth.py to offer to real releases.

python bench/onnx_node_tests.py FOLDER
"""

import sys
from pathlib import Path

from onnx.backend.test.case.node import collect_testcases

folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)
for case in collect_testcases(None):
    (folder / f"{case.name}.onnx").write_bytes(case.model.SerializeToString())
