variable "word" {}

resource "terraform_data" "inner" {
  input = var.word
}

locals {
  echo = terraform_data.inner.output
}

output "echo" {
  value = local.echo
}

output "other" {
  value = "real"
}
