run "pass_setup" {
  module {
    source = "./tests/setup"
  }
  assert {
    condition     = output.seed == "tests/setup/inner:tests/setup"
    error_message = "No."
  }
}

run "pass_reads_setup" {
  command = plan
  variables {
    word = run.pass_setup.seed
  }
  assert {
    condition     = local.shout == "TESTS/SETUP/INNER:TESTS/SETUP"
    error_message = "No."
  }
}

run "error_reads_a_plan" {
  command = plan
  variables {
    word = run.pass_reads_setup.word
  }
}
