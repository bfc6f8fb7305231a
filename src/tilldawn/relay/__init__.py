"""The relay that runners and servers connect to, and their encrypted channels. See docs/protocol.md."""
