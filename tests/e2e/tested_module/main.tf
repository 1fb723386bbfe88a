# The module that test_module_tests.py tests. Each run's name begins with the status that it must get.

terraform {
  required_providers {
    random = { source = "hashicorp/random" }
    tls    = { source = "hashicorp/tls" }
  }
}

variable "size" {
  type    = number
  default = 1
  validation {
    condition     = var.size < 5
    error_message = "Too many."
  }
}

variable "word" {
  default = "default"
}

variable "shape" {
  type    = object({ sides = optional(number, 4) })
  default = {}
}

variable "with_providers" {
  default = false
}

resource "terraform_data" "item" {
  count = var.size
  input = "${var.word}-${count.index}"
  lifecycle {
    precondition {
      condition     = var.word != "early" || count.index == 0
      error_message = "Too early."
    }
    postcondition {
      condition     = self.output != "late-0"
      error_message = "Too late."
    }
  }
}

resource "random_integer" "dice" {
  count = var.with_providers ? 2 : 0
  min   = 1
  max   = 6
}

data "tls_public_key" "key" {
  count           = var.with_providers ? 1 : 0
  private_key_pem = "not a key"
}

data "terraform_remote_state" "network" {
  count   = var.word == "remote" ? 1 : 0
  backend = "local"
  config  = { path = "nowhere.tfstate" }
}

module "child" {
  source = "./child"
  word   = var.word
}

locals {
  shout = upper(var.word)
  token = uuid()
}

output "token" {
  value = local.token
}

check "polite" {
  assert {
    condition     = var.word != "rude"
    error_message = "Rude."
  }
}

output "word" {
  value = var.word
  precondition {
    condition     = var.word != "unspeakable"
    error_message = "Unspeakable."
  }
}

output "ids" {
  value = terraform_data.item[*].id
}

output "nothing" {
  value = null
}
