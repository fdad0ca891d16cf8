"""What is recorded for every framework alike: lines, layers, memory, tasks and GPU work."""
