"""The trunks that turn images into features, and the ONNX engine that runs them."""
