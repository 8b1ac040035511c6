"""Evaluation of sign recognition through the WebSocket.

It works on raw landmarks, and shares no augmentation or label mapping with `tasks.recognition`.
"""
