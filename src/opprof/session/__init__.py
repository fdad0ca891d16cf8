"""A source of profiles over time: a launched or attached job, a block, a file or a replay."""
