"""Pieces of encryption configurations, and a search for what they should have hidden."""

from pathlib import Path

from harness.project import Project

MARKER = "plain-marker"
# No file of the configuration has the marker, so wherever it is found, a value has leaked.
CONFIGURATION = """
variable "size" { default = 1 }
resource "terraform_data" "item" {
  count = var.size
  input = join("-", ["plain", "marker", count.index])
}
output "first" { value = terraform_data.item[0].output }
"""
BOTH = "state { method = method.aes_gcm.main }\nplan { method = method.aes_gcm.main }\n"

# Each key is new, and its metadata is the key itself. The file `calls` gets a line for each call.
KEY_PROGRAM = """
echo '{"magic": "OpenTofu-External-Key-Provider", "version": 1}'
old=$(sed -n 's/.*"key": *"\\([^"]*\\)".*/\\1/p')
new=$(head -c 32 /dev/urandom | base64)
echo "${old:+decrypt}" >>calls
echo "{\\"keys\\": {\\"encryption_key\\": \\"$new\\", \\"decryption_key\\": \\"$old\\"},
       \\"meta\\": {\\"external_data\\": {\\"key\\": \\"$new\\"}}}"
"""


def fixed_key(name: str = "main", first: int = 0, length: int = 32) -> str:
    """A method that needs no key provider, and so costs no time."""
    key = f"range({first}, {first + length})"
    return f'method "aes_gcm" "{name}" {{ keys = {{ encryption_key = {key}, decryption_key = {key} }} }}\n'


def provided_key(kind: str, arguments: str) -> str:
    provider = f'key_provider "{kind}" "main" {{\n{arguments}\n}}\n'
    return provider + f'method "aes_gcm" "main" {{ keys = key_provider.{kind}.main }}\n'


def key_from_a_program(project: Project) -> str:
    project.write("keys.sh", KEY_PROGRAM)
    return provided_key("external", 'command = ["sh", "keys.sh"]')


def encrypt(project: Project, content: str, name: str = "encryption.tf") -> None:
    project.write(name, f"terraform {{\nencryption {{\n{content}\n}}\n}}\n")


def files_with(text: str, folder: Path) -> list[Path]:
    return [path for path in folder.rglob("*") if path.is_file() and text.encode() in path.read_bytes()]


def take_turns(project: Project) -> None:
    """Each tool reads what the other wrote, and no file has a value in the clear."""
    project.write("main.tf", CONFIGURATION)
    project.tofu("apply", "-auto-approve")
    assert "1 added" in project.apply("-var=size=2").text
    project.tofu("plan", "-detailed-exitcode", "-var=size=2")
    assert files_with(MARKER, project.folder) == []
