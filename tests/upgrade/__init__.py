"""What released builds have stored, and the tests that it still opens."""
