"""The program behind `scripts/check onnxruntime`."""
