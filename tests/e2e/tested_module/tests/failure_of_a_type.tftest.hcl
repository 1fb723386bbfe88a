run "error_not_a_condition" {
  command         = plan
  expect_failures = [var.size]
  variables {
    size = "many"
  }
}
