//! The functions of the built-in provider, which write values as source text and read variable files.

use nigari_lang::{CallError, evaluate_constant, parse_native};
use nigari_value::schema::{Description, FunctionSignature, Parameter};
use nigari_value::{ArcStr, Diagnostics, Kind, Type, Value, is_identifier, nearest_name, quote};

use crate::budget::{self, afford};
use crate::call::{Outcome, bad_argument};
use crate::call_with_signature;

struct ProviderFunction {
    name: &'static str,
    parameter: Type,
    returns: Type,
    run: fn(&Value) -> Outcome,
}

static FUNCTIONS: [ProviderFunction; 3] = [
    ProviderFunction {
        name: "decode_tfvars",
        parameter: Type::String,
        returns: Type::Dynamic,
        run: decode_tfvars,
    },
    ProviderFunction {
        name: "encode_expr",
        parameter: Type::Dynamic,
        returns: Type::String,
        run: encode_expr,
    },
    ProviderFunction {
        name: "encode_tfvars",
        parameter: Type::Dynamic,
        returns: Type::String,
        run: encode_tfvars,
    },
];

impl ProviderFunction {
    /// Only for checking arguments, so it has no names or descriptions.
    fn signature(&self) -> FunctionSignature {
        FunctionSignature {
            parameters: vec![Parameter {
                name: ArcStr::new(),
                ty: self.parameter.clone(),
                allow_null: false,
                allow_unknown: false,
                description: Description::default(),
            }],
            variadic: None,
            return_type: self.returns.clone(),
            summary: String::new(),
            description: Description::default(),
            deprecation: None,
        }
    }
}

/// Calls a function by its name within the provider, such as `encode_expr`.
pub fn call_builtin_provider(name: &str, arguments: &[Value]) -> Result<Value, CallError> {
    let function =
        FUNCTIONS.iter().find(|function| function.name == name).ok_or_else(|| CallError::NoSuchFunction {
            suggestion: nearest_name(name, FUNCTIONS.iter().map(|function| function.name)),
        })?;
    call_with_signature(&function.signature(), arguments, |arguments| (function.run)(&arguments[0]))
}

fn decode_tfvars(text: &Value) -> Outcome {
    // Summaries never quote the text, which may be sensitive.
    let invalid = |errors: Diagnostics| {
        let summary = errors.errors().next().map_or("", |error| &error.summary);
        bad_argument(0, format!("it is not a valid variables file ({summary})"))
    };
    let text = text.as_str().unwrap_or_default();
    afford(|| budget::to_parse(text))?;
    let body = parse_native(&"tfvars".into(), text).map_err(invalid)?;
    let mut diagnostics = Diagnostics::new();
    let attributes = body.attributes(&mut diagnostics).into_iter();
    let values = attributes.filter_map(|attribute| {
        Some((attribute.name, diagnostics.take(evaluate_constant(&attribute.expr))?))
    });
    let object = Value::object(values);
    if diagnostics.has_errors() { Err(invalid(diagnostics)) } else { Ok(object) }
}

fn encode_expr(value: &Value) -> Outcome {
    let mut source = Source::default();
    source.value(value);
    Ok(source.finish().into())
}

fn encode_tfvars(value: &Value) -> Outcome {
    let Kind::Object(entries) = value.kind() else { return Err(bad_argument(0, "it must be an object")) };
    if !entries.keys().all(|name| is_identifier(name)) {
        return Err(bad_argument(0, "each attribute's name must be a valid variable name"));
    }
    let mut source = Source::default();
    source.entries(entries);
    Ok(source.finish().into())
}

/// Source text, laid out as `tofu fmt` would.
#[derive(Default)]
struct Source {
    finished: Vec<Line>,
    line: Line,
}

#[derive(Default)]
struct Line {
    key: Option<String>,
    text: String,
    /// Brackets opened, less those closed.
    opens: isize,
}

impl Source {
    fn bracket(&mut self, bracket: char) {
        self.line.text.push(bracket);
        self.line.opens += if matches!(bracket, '[' | '{') { 1 } else { -1 };
    }

    fn end_line(&mut self) {
        self.finished.push(std::mem::take(&mut self.line));
    }

    fn entries(&mut self, entries: &[(ArcStr, Value)]) {
        for (key, value) in entries {
            self.line.key = Some(if is_identifier(key) { key.to_string() } else { quote(key) });
            self.value(value);
            self.end_line();
        }
    }

    fn value(&mut self, value: &Value) {
        if let Some(items) = value.as_items() {
            self.bracket('[');
            for (position, item) in items.iter().enumerate() {
                self.line.text.push_str(if position > 0 { ", " } else { "" });
                self.value(item);
            }
            self.bracket(']');
        } else if let Some(entries) = value.as_entries().filter(|entries| !entries.is_empty()) {
            self.bracket('{');
            self.end_line();
            self.entries(entries);
            self.bracket('}');
        } else {
            self.line.text += &value.to_string();
        }
    }

    fn finish(mut self) -> String {
        self.end_line();
        let aligned = |line: &Line| line.key.is_some() && line.opens == 0;
        // A line indents those after it by one level, however many brackets it opens.
        let (mut levels, mut lines) = (Vec::<isize>::new(), Vec::new());
        for group in self.finished.chunk_by(|a, b| aligned(a) && aligned(b)) {
            let width =
                group.iter().filter_map(|line| Some(line.key.as_ref()?.chars().count())).max().unwrap_or(0);
            for Line { key, text, opens } in group {
                let mut closes = -opens;
                while let Some(open) = levels.pop_if(|_| closes > 0) {
                    levels.extend((open > closes).then_some(open - closes));
                    closes -= open;
                }
                let key =
                    key.as_ref().map(|key| format!("{key}{} = ", " ".repeat(width - key.chars().count())));
                lines.push(format!("{}{}{text}", "  ".repeat(levels.len()), key.unwrap_or_default()));
                levels.extend((*opens > 0).then_some(*opens));
            }
        }
        lines.join("\n")
    }
}
