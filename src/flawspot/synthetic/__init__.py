"""Generated parts, for the demo and the tests."""
