//! Journals, leases and locks, on disk and in Redis.
