"""The actions that the estate needs to be created, read, released and destroyed."""

from collections.abc import Callable
from urllib.parse import quote

from benchmarks.cloud.store import Json, Refusal, Store

ACCOUNT = "123456789012"
REGION = "us-east-1"
CREATED = 1_700_000_000

Handler = Callable[[Store, Json], Json | None]
ACTIONS: dict[str, Handler] = {}


def action(*names: str) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        ACTIONS.update(dict.fromkeys(names, handler))
        return handler

    return register


def arn(service: str, resource: str) -> str:
    return f"arn:aws:{service}:{'' if service == 'iam' else REGION}:{ACCOUNT}:{resource}"


@action("sts:GetCallerIdentity")
def get_caller_identity(store: Store, request: Json) -> Json:
    return {"Account": ACCOUNT, "Arn": arn("iam", "user/benchmark"), "UserId": "benchmark"}


# SSM parameters


@action("ssm:PutParameter")
def put_parameter(store: Store, request: Json) -> Json:
    name = request["Name"]
    if request.pop("Overwrite", False) and store.matching("parameter", name):
        parameter = store.get("parameter", name)
    else:
        defaults = {"ARN": arn("ssm", f"parameter{name}"), "DataType": "text", "Tier": "Standard"}
        parameter = store.add("parameter", name, defaults | {"Tags": [], "Version": 0})
    parameter.update(request, Version=parameter["Version"] + 1)
    return {"Version": parameter["Version"], "Tier": parameter["Tier"]}


@action("ssm:GetParameter")
def get_parameter(store: Store, request: Json) -> Json:
    return {"Parameter": store.get("parameter", request["Name"])}


@action("ssm:DescribeParameters")
def describe_parameters(store: Store, request: Json) -> Json:
    return {"Parameters": store.matching("parameter", request["ParameterFilters"][0]["Values"][0])}


@action("ssm:ListTagsForResource")
def list_parameter_tags(store: Store, request: Json) -> Json:
    return {"TagList": store.get("parameter", request["ResourceId"])["Tags"]}


@action("ssm:DeleteParameter")
def delete_parameter(store: Store, request: Json) -> None:
    store.remove("parameter", request["Name"])


# CloudWatch Logs


@action("logs:CreateLogGroup")
def create_log_group(store: Store, request: Json) -> None:
    name = request["logGroupName"]
    defaults = {"arn": arn("logs", f"log-group:{name}:*"), "logGroupClass": "STANDARD", "tags": {}}
    store.add("log_group", name, defaults | request)


@action("logs:PutRetentionPolicy")
def put_retention_policy(store: Store, request: Json) -> None:
    store.get("log_group", request["logGroupName"]).update(request)


@action("logs:DescribeLogGroups")
def describe_log_groups(store: Store, request: Json) -> Json:
    return {"logGroups": store.matching("log_group", request["logGroupNamePrefix"])}


@action("logs:ListTagsForResource")
def list_log_group_tags(store: Store, request: Json) -> Json:
    return {"tags": store.get("log_group", request["resourceArn"].split(":")[6])["tags"]}


@action("logs:DeleteLogGroup")
def delete_log_group(store: Store, request: Json) -> None:
    store.remove("log_group", request["logGroupName"])


@action("logs:PutMetricFilter")
def put_metric_filter(store: Store, request: Json) -> None:
    store.get("log_group", request["logGroupName"])
    store.objects["metric_filter"][f"{request['logGroupName']}:{request['filterName']}"] = request


@action("logs:DescribeMetricFilters")
def describe_metric_filters(store: Store, request: Json) -> Json:
    name = f"{request['logGroupName']}:{request['filterNamePrefix']}"
    return {"metricFilters": store.matching("metric_filter", name)}


@action("logs:DeleteMetricFilter")
def delete_metric_filter(store: Store, request: Json) -> None:
    store.remove("metric_filter", f"{request['logGroupName']}:{request['filterName']}")


# Secrets Manager. A secret has one version, the last that was put.

SECRET_SUFFIX = "-a1b2c3"


def find_secret(store: Store, request: Json) -> Json:
    return store.get("secret", request["SecretId"].rpartition(":")[2].removesuffix(SECRET_SUFFIX))


@action("secrets:CreateSecret")
def create_secret(store: Store, request: Json) -> Json:
    name = request["Name"]
    return store.add(
        "secret", name, request | {"ARN": arn("secretsmanager", f"secret:{name}{SECRET_SUFFIX}")}
    )


@action("secrets:DescribeSecret", "secrets:GetResourcePolicy")
def describe_secret(store: Store, request: Json) -> Json:
    return find_secret(store, request)


@action("secrets:PutSecretValue")
def put_secret_value(store: Store, request: Json) -> Json:
    secret = find_secret(store, request)
    secret.update(SecretString=request["SecretString"], VersionId=request["ClientRequestToken"])
    return secret


@action("secrets:GetSecretValue")
def get_secret_value(store: Store, request: Json) -> Json:
    secret = find_secret(store, request)
    if "VersionId" not in secret or request.get("VersionId") not in (None, secret["VersionId"]):
        raise Refusal("ResourceNotFoundException", "The secret has no such version.")
    return secret | {"VersionStages": ["AWSCURRENT"], "CreatedDate": CREATED}


@action("secrets:DeleteSecret")
def delete_secret(store: Store, request: Json) -> None:
    store.remove("secret", find_secret(store, request)["Name"])


# ECR


@action("ecr:CreateRepository")
def create_repository(store: Store, request: Json) -> Json:
    name = request["repositoryName"]
    defaults = {
        "repositoryArn": arn("ecr", f"repository/{name}"),
        "repositoryUri": f"registry.invalid/{name}",
        "registryId": ACCOUNT,
        "encryptionConfiguration": {"encryptionType": "AES256"},
        "imageScanningConfiguration": {"scanOnPush": False},
        "tags": [],
    }
    return {"repository": store.add("repository", name, defaults | request)}


@action("ecr:DescribeRepositories")
def describe_repositories(store: Store, request: Json) -> Json:
    return {"repositories": [store.get("repository", name) for name in request["repositoryNames"]]}


@action("ecr:ListTagsForResource")
def list_repository_tags(store: Store, request: Json) -> Json:
    return {"tags": store.get("repository", request["resourceArn"].partition("/")[2])["tags"]}


@action("ecr:DeleteRepository")
def delete_repository(store: Store, request: Json) -> None:
    store.remove("repository", request["repositoryName"])


# IAM roles and their inline policies


def described(role: Json) -> Json:
    shown = {key: value for key, value in role.items() if key != "Policies"}
    return {"Role": shown | {"AssumeRolePolicyDocument": quote(role["AssumeRolePolicyDocument"])}}


@action("iam:CreateRole")
def create_role(store: Store, request: Json) -> Json:
    name = request["RoleName"]
    members = [key.removesuffix("Key") for key in request if key.startswith("Tags.") and key.endswith("Key")]
    role = {key: value for key, value in request.items() if not key.startswith("Tags.")} | {
        "Arn": arn("iam", f"role/{name}"),
        "RoleId": f"AROA{len(store.objects['role']):017}",
        "CreateDate": "2023-11-14T22:13:20Z",
        "Tags": [{"Key": request[f"{each}Key"], "Value": request[f"{each}Value"]} for each in members],
        "Policies": {},
    }
    return described(store.add("role", name, role))


@action("iam:GetRole")
def get_role(store: Store, request: Json) -> Json:
    return described(store.get("role", request["RoleName"]))


@action("iam:ListRolePolicies")
def list_role_policies(store: Store, request: Json) -> Json:
    return {"PolicyNames": list(store.get("role", request["RoleName"])["Policies"])}


@action("iam:ListAttachedRolePolicies", "iam:ListInstanceProfilesForRole")
def list_nothing(store: Store, request: Json) -> None:
    store.get("role", request["RoleName"])


@action("iam:PutRolePolicy")
def put_role_policy(store: Store, request: Json) -> None:
    store.get("role", request["RoleName"])["Policies"][request["PolicyName"]] = request["PolicyDocument"]


@action("iam:GetRolePolicy")
def get_role_policy(store: Store, request: Json) -> Json:
    document = store.get("role", request["RoleName"])["Policies"].get(request["PolicyName"])
    if document is None:
        raise Refusal("NoSuchEntity", "The role has no such policy.")
    return request | {"PolicyDocument": quote(document)}


@action("iam:DeleteRolePolicy")
def delete_role_policy(store: Store, request: Json) -> None:
    get_role_policy(store, request)
    del store.get("role", request["RoleName"])["Policies"][request["PolicyName"]]


@action("iam:DeleteRole")
def delete_role(store: Store, request: Json) -> None:
    if store.get("role", request["RoleName"])["Policies"]:
        raise Refusal("DeleteConflict", "The role still has policies.")
    store.remove("role", request["RoleName"])
