"""The networks, the bundle that stores their weights, and the runners that execute them."""

import os

# ONNX Runtime sends telemetry to Microsoft unless this is set before it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
