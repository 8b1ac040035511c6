"""Conversion between monocular MediaPipe Holistic landmarks and SMPL-X frames."""
