//! What `init` installs: providers, modules and the lock file.
