"""Who answers a turn: an answers file, the conversation model or an LLM."""
