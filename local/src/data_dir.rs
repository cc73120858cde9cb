//! The files of a local store, and its master key.

use anyhow::{Context, Result, anyhow, bail};
use countersign_core::ledger::Key;
use std::fs::{DirBuilder, File};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

/// Names a key file kept elsewhere, such as on a volume that is not backed up with the database.
const KEY_FILE_VARIABLE: &str = "COUNTERSIGN_KEY_FILE";

#[derive(Clone, Debug)]
pub struct DataDir(pub PathBuf);

impl DataDir {
    pub fn database(&self) -> PathBuf {
        self.0.join("countersign.db")
    }

    pub fn backup(&self) -> PathBuf {
        self.0.join("countersign.backup")
    }

    pub fn own_key(&self) -> PathBuf {
        self.0.join("master.key")
    }

    pub fn nudges(&self) -> PathBuf {
        self.0.join("worker.fifo")
    }

    pub fn exists(&self) -> bool {
        self.database().exists()
    }

    pub fn create(&self) -> Result<()> {
        let created = DirBuilder::new().recursive(true).mode(0o700).create(&self.0);
        created.with_context(|| format!("cannot create {}", self.0.display()))
    }

    /// A file that exists only to be locked.
    pub fn lock_file(&self, name: &str) -> Result<File> {
        open_private(&self.0.join(format!("{name}.lock")))
    }

    /// A key is made only for a new store: a fresh key on an old one could never open it.
    pub fn key(&self) -> Result<Key> {
        let path = std::env::var_os(KEY_FILE_VARIABLE).map_or_else(|| self.own_key(), PathBuf::from);
        if !path.exists() {
            if self.exists() {
                bail!(
                    "the store's key {} is missing; restore it, or name it with {KEY_FILE_VARIABLE}",
                    path.display()
                );
            }
            write_key(&path, &hex::encode(rand::random::<[u8; 32]>()))
                .with_context(|| format!("cannot write the key {}", path.display()))?;
        }
        let text = std::fs::read_to_string(&path)
            .with_context(|| format!("cannot read the key {}", path.display()))?;
        let mut bytes = [0; 32];
        hex::decode_to_slice(text.trim_start_matches('\u{feff}').trim(), &mut bytes)
            .map_err(|_| anyhow!("the key {} is not 64 hexadecimal digits", path.display()))?;
        Ok(Key::new(bytes))
    }
}

/// Creates the file if need be, readable by its owner alone.
pub fn open_private(path: &Path) -> Result<File> {
    let file = File::options().append(true).create(true).mode(0o600).open(path);
    file.with_context(|| format!("cannot open {}", path.display()))
}

/// The key must be on disk, whole, before anything is sealed with it.
pub fn write_key(path: &Path, digits: &str) -> Result<()> {
    let path = std::path::absolute(path)?;
    let dir = path.parent().context("it has no directory")?;
    let mut file = tempfile::NamedTempFile::new_in(dir)?;
    writeln!(file, "{digits}")?;
    file.as_file().sync_all()?;
    file.persist_noclobber(&path)?;
    Ok(File::open(dir)?.sync_all()?)
}
