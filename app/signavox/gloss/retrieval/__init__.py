"""Retrieval of few-shot examples for the LLM (the paper's section 3.3)."""
