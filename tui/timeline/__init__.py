"""Single events in time: the Timeline tab, and the strip under the op table."""
