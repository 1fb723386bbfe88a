output "place" {
  value = path.module
}
