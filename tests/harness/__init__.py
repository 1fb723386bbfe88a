"""What the test suites share: working directories, processes, servers and clusters, all on loopback."""
