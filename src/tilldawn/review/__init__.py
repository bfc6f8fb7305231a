"""From review to done: diffs, the merge queue, pull requests and clean-up."""
