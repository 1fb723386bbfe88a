module "inner" {
  source = "./inner"
}

resource "terraform_data" "seed" {
  input = "${module.inner.place}:${path.root}"
}

output "seed" {
  value = terraform_data.seed.output
}
