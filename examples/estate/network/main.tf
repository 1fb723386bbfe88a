terraform {
  backend "local" {}
}

variable "range" {
  description = "Changing it moves the database, and so changes the services two roots away."
  type        = string
  default     = "10.0.0.0/16"
}

resource "terraform_data" "network" {
  triggers_replace = var.range
}

output "id" { value = terraform_data.network.id }
output "range" { value = var.range }
