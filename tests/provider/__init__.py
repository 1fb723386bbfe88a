"""A provider for tests, `example.test/nigari/lab`, with the features and faults that no real one offers."""
