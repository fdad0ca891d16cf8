"""What the kernel and the file system say about a profiled process."""
