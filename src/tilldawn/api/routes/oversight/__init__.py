"""Routes for status, alerts, reports and the doctor."""
