"""Programs that speak the Agent Client Protocol. They run whole in the sandbox, behind `acp_bridge`."""
