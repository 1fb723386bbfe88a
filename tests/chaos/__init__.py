"""Several seeded faults in each apply of a real cluster, judged by the API's ledger."""
