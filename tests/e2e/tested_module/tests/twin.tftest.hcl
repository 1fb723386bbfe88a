run "error_hidden_by_its_twin" {
  command = plan
  assert {
    condition     = var.size == 0
    error_message = "No."
  }
}
