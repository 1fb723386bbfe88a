"""moto's S3, DynamoDB and STS on loopback, with the bucket `states` and the table `locks`."""

import json
from typing import Any

import boto3
import botocore.config

from harness import environment
from harness.ports import free_port
from harness.processes import Processes


class Moto:
    """With `checks_signatures`, only `keys` may call it."""

    def __init__(self, processes: Processes, checks_signatures: bool = False) -> None:
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        env = environment.clean_environment()
        if checks_signatures:
            env["INITIAL_NO_AUTH_ACTION_COUNT"] = "5"
        processes.start(
            "moto", [environment.program("moto_server"), "-H", "127.0.0.1", "-p", str(port)], env
        ).wait_for_log("Running on")
        self.keys = {"AccessKeyId": "testing", "SecretAccessKey": "testing"}
        self.client("s3").create_bucket(Bucket="states")
        self.client("dynamodb").create_table(
            TableName="locks",
            KeySchema=[{"AttributeName": "LockID", "KeyType": "HASH"}],
            AttributeDefinitions=[{"AttributeName": "LockID", "AttributeType": "S"}],
            BillingMode="PAY_PER_REQUEST",
        )
        if checks_signatures:
            iam = self.client("iam")
            policy = {
                "Version": "2012-10-17",
                "Statement": [{"Effect": "Allow", "Action": "*", "Resource": "*"}],
            }
            iam.create_user(UserName="user")
            iam.put_user_policy(UserName="user", PolicyName="all", PolicyDocument=json.dumps(policy))
            self.keys = iam.create_access_key(UserName="user")["AccessKey"]

    def client(self, service: str) -> Any:
        return boto3.client(
            service,
            endpoint_url=self.url,
            region_name="us-east-1",
            aws_access_key_id=self.keys["AccessKeyId"],
            aws_secret_access_key=self.keys["SecretAccessKey"],
            config=botocore.config.Config(proxies={}),
        )

    def arguments(self, **more: object) -> dict[str, object]:
        endpoints = dict.fromkeys(["s3", "dynamodb", "sts", "iam"], self.url)
        return {
            "bucket": "states",
            "key": "team/net.tfstate",
            "endpoints": endpoints,
            "use_path_style": True,
        } | more
