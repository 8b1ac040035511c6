"""Export of trained models to ONNX graphs in a bundle."""
