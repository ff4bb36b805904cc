"""The formats that a fleet holds beside those of PyTorch, ExecuTorch and Paddle."""
