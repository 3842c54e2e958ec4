"""Row blocks and their products."""
