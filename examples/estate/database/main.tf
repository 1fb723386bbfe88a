terraform {
  backend "local" {}
}

data "terraform_remote_state" "network" {
  backend = "local"
  config  = { path = "../network/terraform.tfstate" }
}

locals {
  address = cidrhost(data.terraform_remote_state.network.outputs.range, 5)
}

resource "terraform_data" "database" {
  input = {
    network = data.terraform_remote_state.network.outputs.id
    address = local.address
  }
}

output "url" { value = "postgres://${local.address}/shop" }
