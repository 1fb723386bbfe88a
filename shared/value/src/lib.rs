//! Addresses, types, values, provider schemas, their codecs, and diagnostics.
