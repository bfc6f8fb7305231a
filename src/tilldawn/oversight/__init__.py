"""Alert rules, notifications, the report, the audit and metrics."""
