# Every instance indexes a conditional, one of whose results is a large object.
variable "size" { default = 2000 }
variable "on" { default = true }

locals {
  indexes = [for pair in setproduct(range(ceil(var.size / 1000)), range(1000)) : pair[0] * 1000 + pair[1]]
  ports   = { for index in slice(local.indexes, 0, var.size) : "port-${index}" => { number = index } }
}

resource "terraform_data" "rule" {
  for_each = local.ports
  input    = [(var.on ? local.ports : {})[each.key], (!var.on ? {} : local.ports)[each.key]]
}
