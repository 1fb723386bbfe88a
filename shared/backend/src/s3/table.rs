//! The DynamoDB table that holds locks and the digests of states. Each item has a `LockID` and one more string.

use http::Method;
use serde_json::{Value, json};

use super::aws::{Aws, Service};
use crate::arguments::Arguments;
use crate::{Error, Result};
use nigari_http::Request;

pub(super) struct Table {
    name: String,
    service: Service,
}

impl Table {
    pub fn new(arguments: &Arguments, aws: &Aws, name: String) -> Result<Self> {
        Ok(Self { name, service: Service::new(arguments, "dynamodb", "dynamodb_endpoint", &aws.region)? })
    }

    pub fn get(&self, aws: &Aws, id: &str, field: &str) -> Result<Option<String>> {
        let input = json!({"TableName": self.name, "Key": {"LockID": {"S": id}}, "ConsistentRead": true});
        let answer = self.call(aws, "GetItem", &input)?;
        Ok(answer.and_then(|answer| Some(answer.get("Item")?.get(field)?.get("S")?.as_str()?.to_owned())))
    }

    pub fn put(&self, aws: &Aws, id: &str, field: &str, value: &str) -> Result<()> {
        let input = json!({"TableName": self.name, "Item": {"LockID": {"S": id}, field: {"S": value}}});
        self.call(aws, "PutItem", &input).map(drop)
    }

    /// Adds an item, or returns false if there is one.
    pub fn insert(&self, aws: &Aws, id: &str, field: &str, value: &str) -> Result<bool> {
        let input = json!({
            "TableName": self.name,
            "Item": {"LockID": {"S": id}, field: {"S": value}},
            "ConditionExpression": "attribute_not_exists(LockID)",
        });
        Ok(self.call(aws, "PutItem", &input)?.is_some())
    }

    /// Deletes an item if its field still has this value.
    pub fn delete(&self, aws: &Aws, id: &str, field: &str, value: &str) -> Result<()> {
        let input = json!({
            "TableName": self.name,
            "Key": {"LockID": {"S": id}},
            "ConditionExpression": format!("{field} = :value"),
            "ExpressionAttributeValues": {":value": {"S": value}},
        });
        self.call(aws, "DeleteItem", &input).map(drop)
    }

    /// The answer, or `None` if the call's condition was false.
    fn call(&self, aws: &Aws, operation: &str, input: &Value) -> Result<Option<Value>> {
        let action = format!("call {operation} on the DynamoDB table {}", self.name);
        let body = input.to_string();
        let headers = vec![
            ("content-type".to_owned(), "application/x-amz-json-1.0".to_owned()),
            ("x-amz-target".to_owned(), format!("DynamoDB_20120810.{operation}")),
        ];
        let request =
            Request::new(Method::POST, self.service.url.clone()).headers(headers).body(body.as_bytes());
        let response = aws.call(&self.service, &action, request)?;
        let answer = serde_json::from_slice::<Value>(&response.body);
        if response.status.is_success() {
            return answer.map(Some).map_err(|error| Error::failed(action, error));
        }
        let answer = answer.unwrap_or_default();
        let text = |name: &str| answer.get(name).and_then(Value::as_str);
        match text("__type").and_then(|kind| kind.rsplit('#').next()).unwrap_or_default() {
            "ConditionalCheckFailedException" => Ok(None),
            kind => {
                let message = text("message").or(text("Message")).unwrap_or_default();
                Err(Error::failed(action, format!("{}: {kind}: {message}", response.status)))
            }
        }
    }
}
