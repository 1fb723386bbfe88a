resource "terraform_data" "changed" {
  input = {
    name    = "web"
    size    = 1
    retired = true
    kept    = "as it was"
    ports   = [21, 22, 23, 24, 25, 26, 27]
    rules   = [{ from = 1, to = 2 }, { from = 3, to = 4 }]
    script  = "one\ntwo\nthree\n"
    policy  = jsonencode({ Version = "2012-10-17", Statement = [{ Effect = "Allow", Action = ["get"] }] })
    shape   = "text"
  }
}

resource "terraform_data" "replaced" {
  triggers_replace = ["v1", sensitive("marmalade")]
}

resource "terraform_data" "swapped" {
  triggers_replace = 1
  lifecycle { create_before_destroy = true }
}

resource "terraform_data" "counted" {
  count = 2
  input = count.index
}

resource "terraform_data" "old_name" {}

output "changed" { value = { a = 1, b = [1] } }
output "dropped" { value = "bye" }
output "kept" { value = tomap({ a = tolist(["x\ny"]), b = null }) }
output "secret" {
  value     = "marmalade"
  sensitive = true
}
