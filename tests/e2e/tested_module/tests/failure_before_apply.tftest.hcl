run "error_nothing_to_apply" {
  expect_failures = [var.size]
  variables {
    size = 9
  }
}
