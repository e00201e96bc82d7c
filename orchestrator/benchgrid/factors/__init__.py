"""What can decide a test's outcome: the kinds of factor, and the set-ups that give them values."""
