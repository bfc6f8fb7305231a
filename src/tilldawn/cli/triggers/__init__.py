"""Commands for watches and schedules."""
