"""What the stored runs say about each test: its state, what changed when that began, and its margin's trend."""
