"""What the tests, the benchmark and the demo share. None of it is used by the product."""
