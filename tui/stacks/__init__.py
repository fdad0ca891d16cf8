"""The Stacks tab."""
