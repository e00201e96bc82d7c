"""The state of a test process that one test can leave behind for another, and how to put it back."""
