//! Encrypts with the current key all that was encrypted with the fallback.

use nigari_graph::RunId;

use super::Lease;
use crate::StoreError;

/// What the witness says once all is under the key that it is under itself.
const SETTLED: &[u8] = b"nigari";
const ROTATING: &[u8] = b"rotating";

impl Lease {
    /// The witness is a value that shows whether a secret is the right one.
    pub(super) fn witness(&self) -> Result<Option<Vec<u8>>, StoreError> {
        self.store.0.link.run(|redis| redis::cmd("GET").arg(self.store.key("witness")).query(redis))
    }

    /// Leaves a witness, after a rotation if one is due. One that is cut short is done again. Nothing else may write.
    pub(super) fn settle_key(&self, runs: &[(RunId, Vec<u8>)]) -> Result<(), StoreError> {
        let (cipher, key) = (&self.store.0.cipher, self.store.key("witness"));
        let testify = |word| self.command("SET", &key, &[&cipher.seal(&key, "witness", word)?]);
        let is_settled =
            |sealed| cipher.open_current(&key, "witness", sealed).is_ok_and(|word| word == SETTLED);
        if !cipher.has_fallback() {
            return testify(SETTLED);
        }
        if !self.witness()?.is_some_and(is_settled) {
            testify(ROTATING)?;
            for (run, _) in runs {
                self.reseal_journal(*run)?;
                self.reseal_hash(&self.store.run_key("blobs", *run))?;
            }
            self.reseal_hash(&self.store.key("runs"))?;
            testify(SETTLED)?;
        }
        tracing::info!("all in Redis is encrypted with the current key, so the fallback can go");
        Ok(())
    }

    fn reseal_hash(&self, key: &str) -> Result<(), StoreError> {
        let shared = &self.store.0;
        let fields: Vec<String> = shared.link.run(|redis| redis::cmd("HKEYS").arg(key).query(redis))?;
        for field in fields {
            let sealed = self.store.sealed_field(key, &field)?.unwrap_or_default();
            if let Some(sealed) = shared.cipher.reseal(key, &field, &sealed)? {
                self.command("HSET", key, &[field.as_bytes(), &sealed])?;
            }
        }
        Ok(())
    }
}
