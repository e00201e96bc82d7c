"""Records the array operations of a test, and swaps their outputs. The instrument `trace` sets it up."""
