//! Writes dates and times, by a `strftime` format or as ISO 8601.

use super::delta::SECOND;
use super::moment::{Kind, Moment};
use crate::error::{Result, value_error};
use crate::modules::append;
use crate::native::Vm;

pub(super) fn isoformat(moment: &Moment, separator: char, precision: &str) -> Result<String> {
    let [year, month, day, hour, minute, second, micros] = moment.fields();
    let date = format!("{year:04}-{month:02}-{day:02}");
    let mut time = format!("{hour:02}:{minute:02}:{second:02}.{micros:06}");
    time.truncate(match precision {
        "hours" => 2,
        "minutes" => 5,
        "seconds" => 8,
        "auto" if micros == 0 => 8,
        "milliseconds" => 12,
        "auto" | "microseconds" => 15,
        _ => return Err(value_error("unknown timespec")),
    });
    time.extend(moment.zone.as_ref().map(|zone| zone.offset_text(":")));
    Ok(match moment.kind {
        Kind::Date => date,
        Kind::Time => time,
        Kind::DateTime => format!("{date}{separator}{time}"),
    })
}

pub(super) fn strftime(vm: &mut Vm, moment: &Moment, mut format: &str) -> Result<String> {
    vm.charge(format.len())?;
    let mut out = String::new();
    while let Some(start) = format.find('%') {
        append(vm, &mut out, &format[..start])?;
        let mut rest = format[start + 1..].trim_start_matches(['-', '_', '0', '^', ':']).chars();
        let letter = rest.next();
        let written = &format[start..format.len() - rest.as_str().len()];
        let made = letter.and_then(|letter| directive(moment, written, letter));
        // As in the C library, an unknown directive stands for itself.
        append(vm, &mut out, made.as_deref().unwrap_or(written))?;
        format = rest.as_str();
    }
    append(vm, &mut out, format)?;
    Ok(out)
}

fn directive(moment: &Moment, written: &str, letter: char) -> Option<String> {
    let zone = moment.zone.as_ref();
    let format = match letter {
        'f' => return Some(format!("{:06}", moment.fields()[6])),
        's' => return Some(moment.micros().div_euclid(SECOND).to_string()),
        'z' => {
            return Some(
                zone.map(|zone| zone.offset_text(if written == "%:z" { ":" } else { "" }))
                    .unwrap_or_default(),
            );
        }
        'Z' => return Some(zone.map(|zone| zone.name()).unwrap_or_default()),
        'c' => "%a %b %e %H:%M:%S %Y",
        'x' => "%m/%d/%y",
        'X' => "%H:%M:%S",
        'r' => "%I:%M:%S %p",
        _ if "aAbBCdDeFgGhHIjklmMnpPRStTuUVwWyY%".contains(letter) => written,
        _ => return None,
    };
    jiff::fmt::strtime::format(format, moment.civil).ok()
}
