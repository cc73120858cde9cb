//! Helpers for documents: Markdown, HTML and chunks of sentences.

use htmd::options::{BulletListMarker, Options};
use pulldown_cmark::{Event, Parser, Tag};
use unicode_segmentation::UnicodeSegmentation;

use super::{list, text};
use crate::error::{Result, value_error};
use crate::native::{Args, Vm};
use crate::value::Value;

const CHUNK_SENTENCES: usize = 15;
const CHUNK_OVERLAP: usize = 3;
const MAX_HTML_DEPTH: usize = 200;
/// The converter recurses once for each level of elements.
const HTML_STACK: usize = 8 << 20;

pub(super) fn markdown_to_html(vm: &mut Vm, args: Args) -> Result<Value> {
    let ([source], []) = args.bind("markdown_to_html", ["markdown_text"], [])?;
    vm.charge(source.as_str()?.len())?;
    let mut events = Vec::new();
    for event in Parser::new_ext(source.as_str()?, pulldown_cmark::Options::ENABLE_TABLES) {
        vm.charge_items(1)?;
        // One definition can be referred to many times.
        if let Event::Start(Tag::Link { dest_url, title, .. } | Tag::Image { dest_url, title, .. }) = &event {
            vm.charge_bytes(6 * (dest_url.len() + title.len()))?;
        }
        events.push(event);
    }
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, events.into_iter());
    text(vm, html)
}

pub(super) fn html_to_markdown(vm: &mut Vm, args: Args) -> Result<Value> {
    let ([source], []) = args.bind("html_to_markdown", ["html_text"], [])?;
    let html = source.as_str()?;
    // Parsing is quadratic in the number of tags at worst.
    let tags = html.matches('<').count();
    vm.charge(html.len() + tags.saturating_mul(tags) / 128)?;
    let options = Options {
        bullet_list_marker: BulletListMarker::Asterisk,
        ul_bullet_spacing: 1,
        ol_number_spacing: 1,
        ..Options::default()
    };
    let converter =
        htmd::HtmlToMarkdown::builder().options(options).skip_tags(vec!["script", "style"]).build();
    let tree = converter.html_to_tree(html).map_err(value_error)?;
    charge_tree(vm, &tree.root(), 0)?;
    text(vm, stacker::grow(HTML_STACK, || converter.convert(html)).map_err(value_error)?)
}

/// Each level copies the text below it, so depth costs too.
fn charge_tree(vm: &mut Vm, node: &htmd::node::Node, depth: usize) -> Result<()> {
    if depth > MAX_HTML_DEPTH {
        return Err(value_error("the HTML is nested too deeply"));
    }
    vm.charge_items(depth)?;
    node.children().iter().try_for_each(|child| vm.nested(|vm| charge_tree(vm, &child, depth + 1)))
}

pub(super) fn chunk_doc(vm: &mut Vm, args: Args) -> Result<Value> {
    let ([source], []) = args.bind("chunk_doc", ["string"], [])?;
    let source = source.as_str()?;
    vm.charge(source.len())?;
    // A wrapped line does not end a sentence. The lengths are kept, so offsets hold for the source.
    let paragraphs: Vec<String> =
        source.split("\n\n").map(|lines| lines.replace(['\r', '\n'], " ")).collect();
    let unwrapped = paragraphs.join("\n\n");
    let sentences =
        unwrapped.split_sentence_bound_indices().filter(|(_, sentence)| !sentence.trim().is_empty());
    let starts: Vec<usize> = sentences.map(|(start, _)| start).collect();
    let mut chunks = Vec::new();
    for first in (0..starts.len()).step_by(CHUNK_SENTENCES - CHUNK_OVERLAP) {
        let end = starts.get(first + CHUNK_SENTENCES);
        chunks.push(text(vm, source[starts[first]..*end.unwrap_or(&source.len())].trim())?);
        if end.is_none() {
            break;
        }
    }
    list(vm, chunks)
}
