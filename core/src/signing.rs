//! Signatures, all in the form that `ssh-keygen -Y sign` makes and `ssh-keygen -Y verify` checks.

use crate::{Error, Result};
use ssh_key::private::Ed25519Keypair;
use ssh_key::{HashAlg, LineEnding, PrivateKey, SshSig};

/// What a signature is for, so that none can pass for another.
pub const APPROVAL: &str = "countersign-approval";
pub const CHECKPOINT: &str = "countersign-checkpoint";
pub const BUNDLE: &str = "countersign-bundle";

/// Room for an RSA key of 16,384 bits.
const SIGNATURE_BYTES: usize = 8 << 10;

#[derive(Clone, Debug, PartialEq)]
pub struct PublicKey(ssh_key::public::KeyData);

impl PublicKey {
    /// Reads a `.pub` file, or several in one. `source` names it in errors.
    pub fn read_all(text: &str, source: &str) -> Result<Vec<Self>> {
        let keys = content_lines(text).map(|(number, line)| {
            line.parse().map_err(|why| Error::invalid(format!("{source}:{number}: {why}")))
        });
        let keys = keys.collect::<Result<Vec<_>>>()?;
        if keys.is_empty() { Err(Error::invalid(format!("{source} holds no public key"))) } else { Ok(keys) }
    }

    /// The key that made this signature of this message. Whether to trust it is the caller's question.
    pub fn of_signature(namespace: &str, message: &str, signature: &str) -> Result<Self, String> {
        let parsed = SshSig::from_pem(signature.trim())
            .ok()
            .filter(|it| it.version() == 1 && signature.len() <= SIGNATURE_BYTES);
        let parsed = parsed.ok_or("the signature is not one that `ssh-keygen -Y sign` writes")?;
        let key = parsed.public_key().clone();
        match ssh_key::PublicKey::from(key.clone()).verify(namespace, message.as_bytes(), &parsed) {
            Ok(()) => Ok(Self(key)),
            Err(ssh_key::Error::Namespace) => Err(format!("the signature's namespace is not {namespace}")),
            Err(_) => Err("the signature does not match what it should sign".into()),
        }
    }

    /// As `ssh-keygen -l` prints it.
    pub fn fingerprint(&self) -> String {
        self.0.fingerprint(HashAlg::Sha256).to_string()
    }
}

impl std::str::FromStr for PublicKey {
    type Err = &'static str;

    fn from_str(line: &str) -> Result<Self, Self::Err> {
        let bare = line.split_whitespace().take(2).collect::<Vec<_>>().join(" ");
        let key = ssh_key::PublicKey::from_openssh(&bare);
        key.map(|key| Self(key.key_data().clone()))
            .map_err(|_| "this is not an SSH public key, like `ssh-ed25519 AAAA…`")
    }
}

impl std::fmt::Display for PublicKey {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(&ssh_key::PublicKey::from(self.0.clone()).to_openssh().map_err(|_| std::fmt::Error)?)
    }
}

pub struct Signer(PrivateKey);

impl Signer {
    pub fn from_seed(seed: &[u8; 32]) -> Self {
        Self(Ed25519Keypair::from_seed(seed).into())
    }

    pub fn public_key(&self) -> PublicKey {
        PublicKey(self.0.public_key().key_data().clone())
    }

    pub fn sign(&self, namespace: &str, message: &str) -> String {
        let signature = self.0.sign(namespace, HashAlg::Sha512, message.as_bytes());
        signature.and_then(|signature| signature.to_pem(LineEnding::LF)).expect("Ed25519 signs any message")
    }
}

/// A file's lines with their numbers, without blank ones and comments.
pub(crate) fn content_lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let lines = (1..)
        .zip(text.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r')).map(str::trim));
    lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
}
