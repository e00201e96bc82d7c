"""The one reader of past runs: it indexes them, judges each test over time, and shows the result."""
