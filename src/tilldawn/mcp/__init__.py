"""The tools that agents get, served over MCP. They reach the board through its API."""
