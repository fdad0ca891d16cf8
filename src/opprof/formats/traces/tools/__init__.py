"""A reader for each tool whose traces opprof opens, and the names of those that it does not."""
