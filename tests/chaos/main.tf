# `revision` updates every object, and `generation` replaces it.
terraform {
  required_providers {
    restapi = { source = "hashicorp/restapi" }
  }
}

variable "api" {}
variable "size" {}
variable "revision" {}
variable "generation" {}

provider "restapi" {
  uri                  = var.api
  write_returns_object = true
}

resource "restapi_object" "network" {
  count                   = var.size / 2
  path                    = "/objects"
  ignore_server_additions = true
  force_new               = [var.generation]
  data = jsonencode({
    name     = "restapi_object.network[${count.index}] ${var.generation}"
    revision = var.revision
  })

  lifecycle {
    create_before_destroy = true
  }
}

resource "restapi_object" "host" {
  count                   = var.size / 2
  path                    = "/objects"
  ignore_server_additions = true
  force_new               = [var.generation]
  data = jsonencode({
    name     = "restapi_object.host[${count.index}] ${var.generation}"
    revision = var.revision
    network  = restapi_object.network[count.index].id
  })
}
