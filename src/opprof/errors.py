class OpprofError(Exception):
    """An expected failure. Its message gives the cause and the remedy."""
