run "pass_variable" {
  command         = plan
  expect_failures = [var.size]
  variables {
    size = 9
  }
  assert {
    condition     = var.size == 9
    error_message = "No."
  }
}

run "pass_output" {
  command         = plan
  expect_failures = [output.word]
  variables {
    word = "unspeakable"
  }
}

run "pass_instance" {
  command         = plan
  expect_failures = [terraform_data.item[1]]
  variables {
    word = "early"
    size = 2
  }
}

run "pass_check_in_a_plan" {
  command         = plan
  expect_failures = [check.polite]
  variables {
    word = "rude"
  }
}

run "pass_check_in_an_apply" {
  expect_failures = [check.polite]
  variables {
    word = "rude"
  }
}

run "pass_postcondition" {
  expect_failures = [terraform_data.item]
  variables {
    word = "late"
  }
}

run "error_nothing_fails" {
  command         = plan
  expect_failures = [var.size]
}
