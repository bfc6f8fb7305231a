"""A long, seeded night of real processes under random kills. `make soak` runs it at full size."""
