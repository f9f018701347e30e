"""Warm Python processes: both ends of their channel, and the pool."""
