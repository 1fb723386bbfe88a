resource "terraform_data" "changed" {
  input = {
    name   = "web"
    size   = 2
    added  = { "two words" = null, empty = [] }
    kept   = "as it was"
    ports  = [21, 22, 23, 443, 25, 26, 27]
    rules  = [{ from = 1, to = 2 }, { from = 3, to = 5 }]
    script = "one\n2\nthree\n"
    policy = jsonencode({ Version = "2012-10-17", Statement = [{ Effect = "Allow", Action = ["get", "put"] }] })
    shape  = ["list"]
  }
}

resource "terraform_data" "replaced" {
  triggers_replace = ["v2", sensitive("marzipan")]
}

resource "terraform_data" "swapped" {
  triggers_replace = 2
  lifecycle { create_before_destroy = true }
}

resource "terraform_data" "counted" {
  count = 1
  input = count.index
}

resource "terraform_data" "new_name" {}

moved {
  from = terraform_data.old_name
  to   = terraform_data.new_name
}

resource "terraform_data" "created" {
  input = { owner = terraform_data.replaced.id, note = "a\nb", json = jsonencode({ k = [1] }) }
}

output "added" { value = terraform_data.created.id }
output "changed" { value = { a = 1, b = [1, 2] } }
output "kept" { value = tomap({ a = tolist(["x\ny"]), b = null }) }
output "secret" {
  value     = "marzipan"
  sensitive = true
}
