//! `verify`: checks a bundle from nothing but the files that it is given.

use super::args::Verify;
use super::exit::Exit;
use super::failure::Result;
use super::files::{about, read_file};
use super::output::Output;
use super::report::{Csv, Html, findings};
use countersign_core::proof::{AllowedSigners, Checkpoint, Item, Trust, Verdict, Verifier};
use countersign_core::signing::PublicKey;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

pub fn read_checkpoint(path: &Path) -> Result<Checkpoint> {
    let mut file = BufReader::new(File::open(path).map_err(about(path))?);
    if file.fill_buf().map_err(about(path))?.starts_with("\u{feff}".as_bytes()) {
        file.consume(3);
    }
    Ok(Checkpoint::read(file).map_err(about(path))?)
}

fn trust(args: &Verify) -> Result<Trust> {
    let mut keys = Vec::new();
    for key in &args.key {
        let is_itself = key.trim_start().starts_with("ssh-") && !Path::new(key).exists();
        keys.extend(if is_itself {
            PublicKey::read_all(key, "--key")
        } else {
            PublicKey::read_all(&read_file(key.as_ref())?, key)
        }?);
    }
    let signers = args
        .signers
        .as_ref()
        .map(|path| AllowedSigners::read(&read_file(path)?, &path.to_string_lossy()))
        .transpose()?;
    let kept = args.checkpoint.as_deref().map(read_checkpoint).transpose()?;
    Ok(Trust { keys, kept, signers, allows_unsigned: args.allow_unsigned })
}

pub fn verify(args: &Verify, out: Output) -> Result<Exit> {
    let (trust, path) = (trust(args)?, &args.file);
    if let Some(both) = args.html.as_ref().filter(|_| args.html == args.csv) {
        return Err(about(both)("give each report a file of its own").into());
    }
    let mut bundle = BufReader::with_capacity(1 << 20, File::open(path).map_err(about(path))?);
    let (mut html, mut csv) = (
        args.html.as_deref().map(Html::create).transpose()?,
        args.csv.as_deref().map(Csv::create).transpose()?,
    );
    let (is_listening, mut written) = (html.is_some() || csv.is_some(), Ok(()));
    let mut listener = |item: Item| {
        if written.is_ok() {
            written = html
                .iter_mut()
                .try_for_each(|html| html.add(&item))
                .and_then(|()| csv.iter_mut().try_for_each(|csv| csv.add(&item)));
        }
    };
    let (mut verifier, mut line) = (Verifier::new(&trust, is_listening.then_some(&mut listener)), Vec::new());
    while bundle.read_until(b'\n', &mut line).map_err(about(path))? > 0 {
        verifier.read(&line).map_err(about(path))?;
        line.clear();
    }
    let report = verifier.finish();
    written?;
    html.map(|html| html.finish(&report)).transpose()?;
    csv.map(|csv| csv.finish(&report)).transpose()?;
    out.result(&report, |report| {
        for (heading, lines) in findings(report) {
            out.say(heading);
            lines.iter().for_each(|line| out.say(format!("  {line}")));
        }
    });
    Ok(if report.verdict == Verdict::Verified { Exit::Success } else { Exit::Failed })
}
