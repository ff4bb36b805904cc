"""The PyTorch formats that the scanner leaves to Python: .pt2, flatbuffer lite and distributed checkpoints."""
