mock_provider "random" {
  mock_resource "random_integer" {
    defaults = { result = 42 }
  }
}

mock_provider "tls" {}

mock_provider "random" {
  alias = "loaded"
  override_resource {
    target = random_integer.dice
    values = { result = 66 }
  }
}

variables {
  with_providers = true
}

run "pass_known_in_a_plan" {
  command = plan
  assert {
    condition     = random_integer.dice[0].result == 42 && random_integer.dice[0].seed == null
    error_message = "No."
  }
  assert {
    condition     = random_integer.dice[0].id == random_integer.dice[1].id && data.tls_public_key.key[0].algorithm != ""
    error_message = "No."
  }
}

run "pass_override" {
  override_resource {
    target = random_integer.dice
    values = { result = 7 }
  }
  assert {
    condition     = random_integer.dice[1].result == 7
    error_message = "No."
  }
}

run "pass_passed" {
  providers = { random = random.loaded, tls = tls }
  assert {
    condition     = random_integer.dice[1].result == 66
    error_message = "No."
  }
}

run "error_not_computed" {
  command = plan
  override_resource {
    target = random_integer.dice
    values = { min = 2 }
  }
}
