"""How the agent starts, follows imports and forks, and keeps out of the program's way."""
