terraform {
  backend "local" {}
}

data "terraform_remote_state" "database" {
  backend = "local"
  config  = { path = "../database/terraform.tfstate" }
}

module "service" {
  source   = "../modules/service"
  for_each = toset(["api", "billing"])

  name     = each.key
  database = data.terraform_remote_state.database.outputs.url
}
