def format_result(result):
    """Format `result.sentences` with inline markers, and " | " between sentences."""
    return " | ".join(sentence.format_inline() for sentence in result.sentences)
