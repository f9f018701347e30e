"""A call as bytes that another interpreter can run."""
