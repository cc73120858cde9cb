//! Digests of the files that commands pin. They are read afresh for every plan and every call.

use countersign_core::Hash;
use countersign_core::catalog::Catalog;
use countersign_core::plan::{Files, TargetRef};
use sha2::{Digest, Sha256};
use std::io::BufRead;
use std::path::{Path, PathBuf};

pub(crate) fn of_targets<'a>(
    targets: impl Iterator<Item = &'a TargetRef>,
    catalog: &Catalog,
) -> impl Future<Output = Files> + 'static {
    digests(targets.flat_map(|target| target.pinned_paths(catalog)).collect())
}

/// A file that cannot be read is left out, which makes its action unusable.
pub(crate) async fn digests(paths: std::collections::BTreeSet<PathBuf>) -> Files {
    if paths.is_empty() {
        return Files::new();
    }
    let read = || paths.into_iter().filter_map(|path| digest(&path).map(|digest| (path, digest))).collect();
    tokio::task::spawn_blocking(read).await.unwrap_or_default()
}

fn digest(path: &Path) -> Option<Hash> {
    // Opening a pipe would block for ever.
    path.is_file().then_some(())?;
    let (mut file, mut hasher) =
        (std::io::BufReader::with_capacity(64 << 10, std::fs::File::open(path).ok()?), Sha256::new());
    loop {
        let chunk = file.fill_buf().ok()?;
        if chunk.is_empty() {
            return Some(Hash(hasher.finalize().into()));
        }
        hasher.update(chunk);
        let length = chunk.len();
        file.consume(length);
    }
}
