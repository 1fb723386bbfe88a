# One large map goes to a typed variable of every module instance, by itself and inside an object.
variable "size" { default = 2000 }

locals {
  indexes = [for pair in setproduct(range(ceil(var.size / 1000)), range(1000)) : pair[0] * 1000 + pair[1]]
  members = { for index in slice(local.indexes, 0, var.size) : "member-${index}" => { port = index } }
}

module "member" {
  source   = "./member"
  for_each = local.members
  members  = local.members
  own      = { name = each.key, peers = local.members }
}
