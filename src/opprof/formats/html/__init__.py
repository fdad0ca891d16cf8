"""Reports and diffs as HTML: pages to share, and fragments for notebooks."""
