run "pass_twin" {
  command = plan
}
