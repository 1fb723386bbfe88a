variable "members" { type = map(object({ port = string, open = optional(bool, true) })) }
variable "own" { type = object({ name = string, peers = map(object({ port = number })) }) }

resource "terraform_data" "entry" {
  input = [var.members[var.own.name], var.own.peers[var.own.name].port]
}
