//! Keys. The master key lives outside the store; each stream's key comes from it and a stored random seed,
//! so that destroying the seed destroys the stream's payloads and salts and nothing else.

use crate::{Error, Hash, Hasher, Result};
use aws_lc_rs::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, Nonce, UnboundKey};

#[derive(Clone)]
pub struct Key([u8; 32]);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KeySeed(pub [u8; 32]);

impl KeySeed {
    /// What an erasure leaves in a seed's place.
    pub const DESTROYED: Self = Self([0; 32]);
}

impl Key {
    pub fn new(bytes: [u8; 32]) -> Self {
        Self(bytes)
    }

    pub fn derive(&self, context: impl AsRef<[u8]>) -> Self {
        Self(Hasher::new("countersign/key/1").field(self.0).field(context).finish().0)
    }

    pub fn signer(&self) -> crate::signing::Signer {
        crate::signing::Signer::from_seed(&self.0)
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
        let sealed = self.cipher(nonce).seal_in_place_append_tag(once(), Aad::from(context), &mut bytes);
        sealed.expect("a vector has room for the tag");
        bytes
    }

    pub fn open(&self, nonce: uuid::Uuid, context: &[u8], mut bytes: Vec<u8>) -> Result<Vec<u8>> {
        let opened =
            self.cipher(nonce).open_in_place(once(), Aad::from(context), &mut bytes).map(|plain| plain.len());
        bytes.truncate(
            opened.map_err(|_| {
                Error::corrupt("sealed data does not open: it was altered, or the key is wrong")
            })?,
        );
        Ok(bytes)
    }

    /// Each message has a key of its own, because a UUID does not fit the cipher's 96-bit nonce.
    fn cipher(&self, nonce: uuid::Uuid) -> LessSafeKey {
        let key = Hasher::new("countersign/seal/1").field(self.0).field(nonce).finish();
        LessSafeKey::new(UnboundKey::new(&CHACHA20_POLY1305, &key.0).expect("the key has 32 bytes"))
    }
}

fn once() -> Nonce {
    Nonce::assume_unique_for_key([0; 12])
}

impl std::fmt::Debug for Key {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str("Key(..)")
    }
}
