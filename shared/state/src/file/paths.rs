//! The paths in `sensitive_attributes`.

use nigari_value::{Path, PathStep, Type, Value, json};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

#[derive(Serialize, Deserialize)]
pub(super) struct PathElement {
    r#type: StepKind,
    value: Box<RawValue>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum StepKind {
    GetAttr,
    Index,
}

pub(super) fn decode(steps: &[PathElement]) -> Result<Path, String> {
    steps.iter().map(decode_step).collect()
}

fn decode_step(step: &PathElement) -> Result<PathStep, String> {
    match step.r#type {
        StepKind::GetAttr => {
            serde_json::from_str(step.value.get()).map(PathStep::Attr).map_err(|error| error.to_string())
        }
        StepKind::Index => {
            let key = json::decode(step.value.get(), &Type::Dynamic).map_err(|error| error.to_string())?;
            let index = key.as_i64().and_then(|index| usize::try_from(index).ok());
            Ok(match (key.as_arcstr(), index) {
                (Some(name), _) => PathStep::Key(name.clone()),
                (_, Some(index)) => PathStep::Index(index),
                _ => PathStep::Element(key),
            })
        }
    }
}

pub(super) fn encode(path: &Path) -> std::io::Result<Vec<PathElement>> {
    path.iter().map(encode_step).collect()
}

fn encode_step(step: &PathStep) -> std::io::Result<PathElement> {
    let key = match step {
        PathStep::Attr(name) => {
            return Ok(PathElement {
                r#type: StepKind::GetAttr,
                value: serde_json::value::to_raw_value(name)?,
            });
        }
        PathStep::Key(name) => Value::string(name.clone()),
        PathStep::Index(index) => Value::number(*index),
        PathStep::Element(element) => element.clone(),
    };
    let text = json::encode(&key, &Type::Dynamic).map_err(std::io::Error::other)?;
    Ok(PathElement { r#type: StepKind::Index, value: RawValue::from_string(text)? })
}
