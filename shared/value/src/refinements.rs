//! What is already known about an unknown value.

use arcstr::ArcStr;
use serde::{Deserialize, Serialize};
use unicode_segmentation::UnicodeSegmentation;

use crate::{Kind, Number, Value};

/// Promises about the eventual value. All but `not_null` hold only if that value is not null.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Refinements {
    pub not_null: bool,
    /// Of a string. See [`Refinements::safe_prefix`].
    pub prefix: ArcStr,
    /// Of a number.
    pub lower: Option<Bound>,
    pub upper: Option<Bound>,
    /// Of a list, set or map.
    pub min_length: usize,
    pub max_length: Option<usize>,
}

/// One end of a range of numbers.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Bound {
    pub value: Number,
    pub inclusive: bool,
}

impl Bound {
    pub fn inclusive(value: impl Into<Number>) -> Self {
        Self { value: value.into(), inclusive: true }
    }
}

impl Refinements {
    pub const NONE: Self = Self {
        not_null: false,
        prefix: ArcStr::new(),
        lower: None,
        upper: None,
        min_length: 0,
        max_length: None,
    };

    /// The part of `text` that is sure to start `text` + anything: what follows could combine with its last
    /// character, unless that is a common separator.
    pub fn safe_prefix(text: &str) -> ArcStr {
        let text = crate::normalize(text.into());
        match text.grapheme_indices(true).next_back() {
            Some((_, last)) if last.len() == 1 && "-_:;/\\,.(){}[]|?!~ \t@#$%^&*+\"'".contains(last) => text,
            Some((start, _)) => text[..start].into(),
            None => text,
        }
    }

    /// Whether `value` keeps these promises, as far as it is known.
    pub fn admits(&self, value: &Value) -> bool {
        match value.kind() {
            Kind::Null(_) => !self.not_null,
            Kind::String(text) => text.starts_with(self.prefix.as_str()),
            Kind::Number(number) => {
                self.lower
                    .as_ref()
                    .is_none_or(|low| *number > low.value || low.inclusive && *number == low.value)
                    && self
                        .upper
                        .as_ref()
                        .is_none_or(|up| *number < up.value || up.inclusive && *number == up.value)
            }
            Kind::List(_) | Kind::Set(_) | Kind::Map(_) => {
                let (least, most) = value.length_bounds();
                most.is_none_or(|most| most >= self.min_length)
                    && self.max_length.is_none_or(|max| least <= max)
            }
            _ => true,
        }
    }
}
