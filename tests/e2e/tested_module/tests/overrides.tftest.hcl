override_module {
  target  = module.child
  outputs = { echo = "given" }
}

run "pass_module" {
  assert {
    condition     = module.child.echo == "given" && module.child.other == null
    error_message = "No."
  }
}

run "pass_remote_state" {
  command = plan
  override_data {
    target = data.terraform_remote_state.network
    values = { outputs = { vpc = "v" } }
  }
  variables {
    word = "remote"
  }
  assert {
    condition     = data.terraform_remote_state.network[0].outputs.vpc == "v"
    error_message = "No."
  }
}

run "error_no_such_target" {
  command = plan
  override_resource {
    target = terraform_data.absent
  }
}
