//! `timezone`: a fixed offset from UTC.

use std::cmp::Ordering;
use std::sync::Arc;

use super::delta::{DAY, Delta, SECOND};
use crate::error::{Result, value_error};
use crate::modules::given;
use crate::native::{Args, Object, Vm, no_attribute};
use crate::value::Value;

#[derive(Clone)]
pub(super) struct Zone {
    seconds: i32,
    name: Option<Arc<str>>,
}

impl Zone {
    pub const UTC: Zone = Zone::east(0);

    pub const fn east(seconds: i32) -> Zone {
        Zone { seconds, name: None }
    }

    pub fn construct(args: Args) -> Result<Zone> {
        let ([offset], [name]) = args.bind("timezone", ["offset"], ["name"])?;
        let Delta(micros) = offset.downcast().ok_or_else(|| offset.expected("a timedelta"))?;
        if micros.abs() >= DAY || micros % SECOND != 0 {
            return Err(value_error("an offset must be whole seconds, and less than a day"));
        }
        let name =
            name.map(|name| name.as_str().map(|name| name.chars().take(100).collect::<String>().into()));
        Ok(Zone { seconds: (micros / SECOND) as i32, name: name.transpose()? })
    }

    pub fn from_argument(value: Option<Value>) -> Result<Option<Zone>> {
        given(value)
            .map(|value| value.downcast().cloned().ok_or_else(|| value.expected("a timezone")))
            .transpose()
    }

    pub fn offset(&self) -> Delta {
        Delta(i128::from(self.seconds) * SECOND)
    }

    pub fn offset_text(&self, separator: &str) -> String {
        let (sign, size) = (if self.seconds < 0 { '-' } else { '+' }, self.seconds.abs());
        let seconds = if size % 60 == 0 { String::new() } else { format!("{separator}{:02}", size % 60) };
        format!("{sign}{:02}{separator}{:02}{seconds}", size / 3600, size / 60 % 60)
    }

    pub fn name(&self) -> String {
        match &self.name {
            Some(name) => name.to_string(),
            None if self.seconds == 0 => "UTC".into(),
            None => format!("UTC{}", self.offset_text(":")),
        }
    }
}

impl Object for Zone {
    fn type_name(&self) -> &'static str {
        "timezone"
    }

    /// Julep tasks write `datetime.timezone.utc.utc`.
    fn attribute(&self, _vm: &mut Vm, name: &str) -> Result<Option<Value>> {
        Ok((name == "utc").then(|| Value::object(Zone::UTC)))
    }

    fn call_method(&self, _vm: &mut Vm, name: &str, _args: Args) -> Result<Value> {
        match name {
            "utcoffset" => Ok(Value::object(self.offset())),
            "tzname" => Ok(Value::str(self.name())),
            "dst" => Ok(Value::None),
            _ => Err(no_attribute(self.type_name(), name)),
        }
    }

    fn repr(&self, vm: &mut Vm) -> Result<String> {
        let name = match &self.name {
            None if self.seconds == 0 => return Ok("datetime.timezone.utc".into()),
            None => String::new(),
            Some(name) => format!(", {}", vm.repr(&Value::str(name))?),
        };
        Ok(format!("datetime.timezone({}{name})", self.offset().repr(vm)?))
    }

    fn str(&self, _vm: &mut Vm) -> Result<String> {
        Ok(self.name())
    }

    fn compare(&self, other: &Value) -> Option<Ordering> {
        (other.downcast::<Zone>()?.seconds == self.seconds).then_some(Ordering::Equal)
    }

    fn hash_key(&self) -> Option<String> {
        Some(self.seconds.to_string())
    }
}
