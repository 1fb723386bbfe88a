run "error_unexpected" {
  command = plan
  variables {
    word = "rude"
  }
}
