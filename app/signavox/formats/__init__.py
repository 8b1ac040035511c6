"""Readers and writers for motion file formats."""
