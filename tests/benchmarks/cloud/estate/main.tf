# One module instance a tenant, on the real AWS provider: each has ten resources and a policy document.
terraform {
  required_providers {
    aws = { source = "hashicorp/aws" }
  }
}

variable "endpoint" {
  description = "The URL that the stub printed."
  type        = string

  validation {
    condition     = startswith(var.endpoint, "http://127.0.0.1:")
    error_message = "This workload runs only against the stub."
  }
}

variable "size" {
  description = "The number of tenants."
  default     = 50
}

variable "release" {
  description = "Changing it updates exactly one resource, a parameter of the first tenant."
  default     = "1"
}

variable "name" {
  description = "Keeps several estates apart in one cloud."
  default     = "estate"
}

# Set AWS_ENDPOINT_URL to the stub's URL too. An `endpoints` block would do the same, but the provider takes
# seconds to validate one, which would swamp the figures. The proxy is there in case that is forgotten.
provider "aws" {
  region                  = "us-east-1"
  access_key              = "fake"
  secret_key              = "fake"
  skip_metadata_api_check = true
  https_proxy             = var.endpoint

  default_tags {
    tags = { estate = var.name }
  }
}

data "aws_caller_identity" "this" {}

data "aws_iam_policy_document" "trust" {
  statement {
    actions = ["sts:AssumeRole"]

    principals {
      type        = "Service"
      identifiers = ["ecs-tasks.amazonaws.com"]
    }

    condition {
      test     = "StringEquals"
      variable = "aws:SourceAccount"
      values   = [data.aws_caller_identity.this.account_id]
    }
  }
}

module "tenant" {
  source  = "./tenant"
  count   = var.size
  name    = "${var.name}-${count.index}"
  trust   = data.aws_iam_policy_document.trust.json
  release = count.index == 0 ? var.release : "1"
}

output "roles" {
  value = module.tenant[*].role
}
