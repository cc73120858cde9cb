//! Reads dates and times, by a `strptime` format or as ISO 8601.

use jiff::Span;
use jiff::civil::{Date, DateTime, ISOWeekDate, Time, Weekday};

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

/// Seconds east of UTC, when the text gave a zone.
type Offset = Option<i32>;

struct Cursor<'a>(&'a str);

impl Cursor<'_> {
    fn eat(&mut self, word: &str) -> bool {
        let found = self.0.get(..word.len()).is_some_and(|head| head.eq_ignore_ascii_case(word));
        if found {
            self.0 = &self.0[word.len()..];
        }
        found
    }

    fn digits_ahead(&self) -> usize {
        self.0.bytes().take_while(u8::is_ascii_digit).count()
    }

    fn fixed(&mut self, width: usize) -> Option<i32> {
        let (digits, rest) = self.0.split_at_checked(width).filter(|_| self.digits_ahead() >= width)?;
        self.0 = rest;
        digits.parse().ok()
    }

    /// The longest run of digits that stays within `low..=high`.
    fn number(&mut self, low: i32, high: i32) -> Option<i32> {
        let fits = |&width: &usize| Cursor(self.0).fixed(width).is_some_and(|n| (low..=high).contains(&n));
        let width = (1..=high.ilog10() as usize + 1).rev().find(fits)?;
        self.fixed(width)
    }

    fn name(&mut self, names: &[&str], short: bool) -> Option<i32> {
        names.iter().position(|name| self.eat(if short { &name[..3] } else { name })).map(|at| at as i32)
    }

    fn microseconds(&mut self) -> Option<i32> {
        let width = self.digits_ahead().min(6);
        Some(self.fixed(width)? * 10_i32.pow(6 - width as u32))
    }

    fn clock(&mut self) -> Option<Time> {
        let mut parts = [self.fixed(2)?, 0, 0];
        let has_colons = self.0.starts_with(':');
        for part in &mut parts[1..] {
            if if has_colons { self.eat(":") } else { self.digits_ahead() > 0 } {
                *part = self.fixed(2)?;
            }
        }
        let mut micros = 0;
        if self.eat(".") || self.eat(",") {
            micros = self.microseconds()?;
            self.0 = &self.0[self.digits_ahead()..];
        }
        Time::new(parts[0] as i8, parts[1] as i8, parts[2] as i8, micros * 1000).ok()
    }

    fn offset(&mut self) -> Option<i32> {
        if self.eat("Z") {
            return Some(0);
        }
        let sign = if self.eat("-") { -1 } else { self.eat("+").then_some(1)? };
        Some(sign * self.clock()?.duration_since(Time::midnight()).as_secs() as i32)
    }

    fn date(&mut self) -> Option<Date> {
        let year = self.fixed(4).filter(|&year| year > 0)?;
        let has_dashes = self.eat("-");
        if self.eat("W") {
            let week = self.fixed(2)?;
            let has_day = if has_dashes { self.eat("-") } else { self.digits_ahead() > 0 };
            return week_date(year, week, if has_day { self.fixed(1)? } else { 1 });
        }
        let month = self.fixed(2)?;
        (self.eat("-") == has_dashes).then_some(())?;
        Date::new(year as i16, month as i8, self.fixed(2)? as i8).ok()
    }
}

pub(super) fn week_date(year: i32, week: i32, day: i32) -> Option<Date> {
    let weekday = Weekday::from_monday_one_offset(day.try_into().ok()?).ok()?;
    Some(ISOWeekDate::new(year.try_into().ok()?, week.try_into().ok()?, weekday).ok()?.date())
}

pub(super) fn iso_date(text: &str) -> Option<Date> {
    let mut cursor = Cursor(text);
    cursor.date().filter(|_| cursor.0.is_empty())
}

pub(super) fn iso_time(text: &str) -> Option<(Time, Offset)> {
    let mut cursor = Cursor(text.strip_prefix('T').unwrap_or(text));
    let time = cursor.clock()?;
    let offset = if cursor.0.is_empty() { None } else { Some(cursor.offset()?) };
    cursor.0.is_empty().then_some((time, offset))
}

pub(super) fn iso_datetime(text: &str) -> Option<(DateTime, Offset)> {
    let mut cursor = Cursor(text);
    let date = cursor.date()?;
    let mut rest = cursor.0.chars();
    let (time, offset) = match rest.next() {
        Some(_separator) => iso_time(rest.as_str())?,
        None => (Time::midnight(), None),
    };
    Some((date.to_datetime(time), offset))
}

pub(super) fn strptime(text: &str, format: &str) -> Option<(DateTime, Offset)> {
    let mut cursor = Cursor(text);
    let mut fields = Fields { year: 1900, month: 1, day: 1, ..Fields::default() };
    fields.read(&mut cursor, format)?;
    let hour = if fields.twelve_hour { fields.hour % 12 + fields.afternoon * 12 } else { fields.hour };
    let time = Time::new(hour as i8, fields.minute as i8, fields.second as i8, fields.micros * 1000).ok()?;
    let date = fields.date().filter(|date| date.year() > 0 && cursor.0.is_empty())?;
    Some((date.to_datetime(time), fields.offset))
}

#[derive(Default)]
struct Fields {
    year: i32,
    month: i32,
    day: i32,
    hour: i32,
    minute: i32,
    second: i32,
    micros: i32,
    twelve_hour: bool,
    afternoon: i32,
    day_of_year: Option<i32>,
    /// Monday is zero.
    weekday: Option<i32>,
    /// The directive that numbered the week, and its number.
    week: Option<(char, i32)>,
    offset: Offset,
}

impl Fields {
    fn read(&mut self, text: &mut Cursor, format: &str) -> Option<()> {
        let mut format = format.chars();
        while let Some(c) = format.next() {
            if c == '%' {
                self.directive(text, format.next()?)?;
            } else if c.is_whitespace() {
                text.0 = text.0.strip_prefix(char::is_whitespace)?.trim_start();
                format = format.as_str().trim_start().chars();
            } else {
                text.eat(c.encode_utf8(&mut [0; 4])).then_some(())?;
            }
        }
        Some(())
    }

    fn directive(&mut self, text: &mut Cursor, letter: char) -> Option<()> {
        match letter {
            'Y' | 'G' => self.year = text.fixed(4)?,
            'y' => self.year = text.fixed(2).map(|year| year + if year < 69 { 2000 } else { 1900 })?,
            'm' => self.month = text.number(1, 12)?,
            'B' | 'b' => self.month = text.name(&MONTHS, letter == 'b')? + 1,
            'd' => {
                text.eat(" ");
                self.day = text.number(1, 31)?;
            }
            'H' => self.hour = text.number(0, 23)?,
            'I' => (self.hour, self.twelve_hour) = (text.number(1, 12)?, true),
            'p' => self.afternoon = text.name(&["am", "pm"], false)?,
            'M' => self.minute = text.number(0, 59)?,
            'S' => self.second = text.number(0, 61)?,
            'f' => self.micros = text.microseconds()?,
            'j' => self.day_of_year = Some(text.number(1, 366)?),
            'A' | 'a' => self.weekday = Some(text.name(&WEEKDAYS, letter == 'a')?),
            'w' => self.weekday = Some((text.number(0, 6)? + 6) % 7),
            'u' => self.weekday = Some(text.number(1, 7)? - 1),
            'U' | 'W' | 'V' => self.week = Some((letter, text.number(0, 53)?)),
            'z' => self.offset = Some(text.offset()?),
            'Z' => (text.eat("utc") || text.eat("gmt")).then_some(())?,
            '%' => text.eat("%").then_some(())?,
            'c' => self.read(text, "%a %b %d %H:%M:%S %Y")?,
            'x' => self.read(text, "%m/%d/%y")?,
            'X' => self.read(text, "%H:%M:%S")?,
            _ => return None,
        }
        Some(())
    }

    fn date(&self) -> Option<Date> {
        let new_year = Date::new(self.year as i16, 1, 1).ok()?;
        let days = match (self.day_of_year, self.week, self.weekday) {
            (Some(day), ..) => day - 1,
            (_, Some(('V', week)), weekday) => return week_date(self.year, week, weekday? + 1),
            (_, Some((letter, week)), Some(weekday)) => {
                let shift = i32::from(letter == 'U');
                let first = (i32::from(new_year.weekday().to_monday_zero_offset()) + shift) % 7;
                let week_start = if week == 0 { -first } else { (7 - first) % 7 + 7 * (week - 1) };
                week_start + (weekday + shift) % 7
            }
            _ => return Date::new(self.year as i16, self.month as i8, self.day as i8).ok(),
        };
        new_year.checked_add(Span::new().try_days(days).ok()?).ok()
    }
}
