"""What the arms can be busy with. The supervisor runs one activity at a time."""
