//! Access tokens for Google Cloud and Azure, found where OpenTofu looks for them.
