"""What runners and servers dial: presence, and sealed paths between them. See docs/protocol.md."""
