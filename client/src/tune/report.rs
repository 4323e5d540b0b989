//! The page.
impl super::Tuned {
    /// Writes.
    pub fn write_report(&self, _: impl AsRef<std::path::Path>) -> optgym_proto::Result<()> { todo!() }
}
