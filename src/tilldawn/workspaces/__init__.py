"""Which checkouts are shown, and their latest snapshots. Only `registry` touches the database."""
