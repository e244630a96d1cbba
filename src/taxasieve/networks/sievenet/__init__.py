"""SieveNet, our own trunk: its layers, its shipped weights and its ONNX graphs."""
