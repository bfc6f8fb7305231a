"""The report and the timeline of a shift or period."""
