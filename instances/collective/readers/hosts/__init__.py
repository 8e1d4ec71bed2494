"""What vendors' tools print about the inside of one machine."""
