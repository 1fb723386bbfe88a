//! The DynamoDB table that holds locks and the digests of states. Each item has a `LockID` and one more string.

use nigari_aws::{Aws, Error, Service};
use serde_json::{Value, json};

use crate::Result;

pub(super) struct Table {
    pub name: String,
}

impl Table {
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
        match aws.call_json(Service::DynamoDb, &format!("DynamoDB_20120810.{operation}"), input) {
            Ok(answer) => Ok(Some(answer)),
            Err(Error::Refused(refusal)) if refusal.code == "ConditionalCheckFailedException" => Ok(None),
            Err(error) => {
                Err(super::failure(&format!("call {operation} on the DynamoDB table {}", self.name), error))
            }
        }
    }
}
