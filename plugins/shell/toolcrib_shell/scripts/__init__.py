"""Programs for a child interpreter, which may be older than this one and may lack toolcrib."""
