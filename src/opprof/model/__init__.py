"""What was measured, wherever it came from. Every screen and format reads only this."""
