variable "name" { type = string }
variable "database" { type = string }

resource "terraform_data" "service" {
  input = { name = var.name, database = var.database }
}
