variables {
  word  = "file"
  extra = 7
}

run "pass_plan" {
  command = plan
  assert {
    condition     = terraform_data.item[0].input == "file-0" && local.shout == "FILE" && output.word == "file"
    error_message = "No."
  }
  assert {
    condition     = var.extra == 7 && var.from_folder == "tests" && var.shape.sides == 4
    error_message = "No."
  }
}

run "pass_apply" {
  variables {
    size = 2
    word = "run"
  }
  assert {
    condition     = terraform_data.item[1].output == "run-1" && module.child.echo == "run" && output.nothing == null && output.token == local.token
    error_message = "No."
  }
}

run "fail_assertion" {
  command = plan
  variables {
    size = 2
  }
  assert {
    condition     = length(terraform_data.item) == 9
    error_message = "No."
  }
}

run "pass_replace" {
  plan_options {
    replace = [terraform_data.item[1]]
  }
  variables {
    size   = 2
    word   = "run"
    before = run.pass_apply.ids
  }
  assert {
    condition     = output.ids[0] == var.before[0] && output.ids[1] != var.before[1]
    error_message = "No."
  }
}

run "pass_target" {
  plan_options {
    target = [module.child]
  }
  variables {
    size = 2
  }
  assert {
    condition     = terraform_data.item[0].output == "run-0"
    error_message = "No."
  }
}

run "pass_refresh_only" {
  plan_options {
    mode = refresh-only
  }
  variables {
    size = 2
  }
  assert {
    condition     = terraform_data.item[0].input == "run-0"
    error_message = "No."
  }
}

run "error_unknown" {
  command = plan
  variables {
    size = 3
  }
  assert {
    condition     = terraform_data.item[2].id != ""
    error_message = "No."
  }
}

run "skip_after_an_error" {}
