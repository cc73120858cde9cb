//! Keys. The master key lives outside the store; each stream's key comes from it and a stored random seed,
//! so that destroying the seed destroys the stream's payloads and salts and nothing else.

use crate::{Error, Hash, Hasher, Result};
use chacha20poly1305::{KeyInit, XChaCha20Poly1305, aead::AeadInOut};

#[derive(Clone)]
pub struct Key([u8; 32]);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KeySeed(pub [u8; 32]);

impl Key {
    pub fn new(bytes: [u8; 32]) -> Self {
        Self(bytes)
    }

    pub fn derive(&self, context: impl AsRef<[u8]>) -> Self {
        Self(Hasher::new("countersign/key/1").field(self.0).field(context).finish().0)
    }

    /// Tells keys apart without giving one away.
    pub fn fingerprint(&self) -> Hash {
        Hasher::new("countersign/fingerprint/1").field(self.0).finish()
    }

    pub(super) fn salt(&self, nonce: uuid::Uuid) -> Hash {
        Hasher::new("countersign/salt/1").field(self.0).field(nonce).finish()
    }

    /// `nonce` must never repeat under this key. Only the same `context` opens the result.
    pub fn seal(&self, nonce: uuid::Uuid, context: &[u8], mut bytes: Vec<u8>) -> Vec<u8> {
        let sealed = self.cipher().encrypt_in_place(&padded(nonce).into(), context, &mut bytes);
        sealed.expect("a vector has room for the tag");
        bytes
    }

    pub fn open(&self, nonce: uuid::Uuid, context: &[u8], mut bytes: Vec<u8>) -> Result<Vec<u8>> {
        match self.cipher().decrypt_in_place(&padded(nonce).into(), context, &mut bytes) {
            Ok(()) => Ok(bytes),
            Err(_) => Err(Error::corrupt("sealed data does not open: it was altered, or the key is wrong")),
        }
    }

    fn cipher(&self) -> XChaCha20Poly1305 {
        XChaCha20Poly1305::new(&self.0.into())
    }
}

fn padded(nonce: uuid::Uuid) -> [u8; 24] {
    let mut bytes = [0; 24];
    bytes[..16].copy_from_slice(nonce.as_bytes());
    bytes
}

impl std::fmt::Debug for Key {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str("Key(..)")
    }
}
