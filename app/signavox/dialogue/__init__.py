"""Planning a reply: from a turn's recognized signs and the history to glosses and English."""
