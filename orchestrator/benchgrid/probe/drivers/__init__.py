"""The code that runs inside a test process, and tells the supervisor what happens there."""
