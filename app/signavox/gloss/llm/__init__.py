"""The paper's translation engine: an LLM with retrieved few-shot examples."""
