//! How installation shows what it is doing.

/// It is called from several threads.
pub trait Progress: Sync {
    /// A step that has ended, in a few words.
    fn step(&self, text: &str);

    /// A download begins. It ends when the meter is dropped.
    fn download(&self, name: &str, total_bytes: Option<u64>) -> Box<dyn Meter + '_>;
}

pub trait Meter {
    fn advance(&mut self, bytes: u64);
}
