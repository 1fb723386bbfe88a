"""States and plans are encrypted as tofu encrypts them, and nothing that holds their values is plain text."""

import json
import shutil
import sys

import pytest

from harness.encryption import (
    BOTH,
    CONFIGURATION,
    MARKER,
    encrypt,
    files_with,
    fixed_key,
    key_from_a_program,
    provided_key,
    take_turns,
)
from harness.trial import HOSTS

PASSPHRASE = 'passphrase = "a made-up passphrase"\niterations = 200000'
UNENCRYPTED = 'method "unencrypted" "none" {}\n'
# To "encrypt" is to reverse the bytes.
METHOD_PROGRAM = """
import base64, json, sys
print(json.dumps({"magic": "OpenTofu-External-Encryption-Method", "version": 1}), flush=True)
payload = base64.b64decode(json.load(sys.stdin)["payload"])
print(json.dumps({"payload": base64.b64encode(payload[::-1]).decode()}))
"""


def state_by(first: str, fallback: str) -> str:
    return f"state {{\nmethod = method.{first}\nfallback {{ method = method.{fallback} }}\n}}\n"


@pytest.fixture
def encrypted(project):
    """`project` after one apply with a fixed key."""
    project.write("main.tf", CONFIGURATION)
    encrypt(project, fixed_key() + BOTH)
    project.apply()


def test_a_passphrase_from_a_variable_and_a_local(project):
    project.write(
        "key.tf", 'variable "word" { sensitive = true }\nlocals { phrase = "${var.word} and more words" }'
    )
    project.env["TF_VAR_word"] = "made-up"
    arguments = 'passphrase = local.phrase\niterations = "200000"\nhash_function = "sha256"\nkey_length = 24'
    encrypt(project, provided_key("pbkdf2", arguments) + BOTH)
    take_turns(project)
    stored = project.state()
    said = project.apply("-var=word=another", code=1).text
    assert "key_provider.pbkdf2.main is the wrong one" in said
    assert "terraform.tfstate" in said
    assert project.state() == stored


def test_a_chain_from_a_program_with_an_alias(project):
    key_from_a_program(project)
    providers = """
    key_provider "external" "inner" {
      command                  = ["sh", "keys.sh"]
      encrypted_metadata_alias = "old name"
    }
    """ + provided_key("pbkdf2", "chain = key_provider.external.inner\niterations = 200000")
    encrypt(project, providers + BOTH)
    take_turns(project)
    assert set(project.state()["meta"]) == {"old name", "key_provider.pbkdf2.main"}
    encrypt(project, providers.replace("main", "renamed") + BOTH.replace("main", "renamed"))
    assert "encrypted_metadata_alias" in project.plan(code=1).text


def test_a_method_that_is_a_program(project):
    project.write("method.py", METHOD_PROGRAM)
    command = json.dumps([sys.executable, "-IS", "method.py"])
    commands = f"encrypt_command = {command}\ndecrypt_command = {command}"
    encrypt(
        project, f'method "external" "main" {{\n{commands}\n}}\nstate {{ method = method.external.main }}'
    )
    take_turns(project)
    project.write("method.py", "raise SystemExit('no card in the reader')")
    assert "no card in the reader" in project.plan(code=1).text


def test_a_key_is_fetched_once_a_run(project):
    project.write("main.tf", CONFIGURATION)
    encrypt(project, key_from_a_program(project) + BOTH)
    project.apply()
    project.write("calls", "")
    project.apply("-var=size=20")
    # A new key, the proof that it can be had again, and the key of the stored state.
    assert project.read("calls").splitlines() == ["", "decrypt", "decrypt"]


@pytest.mark.parametrize("syntax", ["native", "json"])
def test_the_variable_and_override_files_are_merged_into_the_block(project, syntax):
    key_from_a_program(project)
    base = 'key_provider "external" "k" {\ncommand = ["false"]\nencrypted_metadata_alias = "kept"\n}\n'
    encrypt(project, base + 'method "aes_gcm" "m" { keys = null }\nstate { enforced = true }')
    encrypt(project, 'method "aes_gcm" "m" { aad = [2, 255] }', "override.tf")
    native = """
    key_provider "external" "k" {
      command                  = ["sh", "keys.sh"]
      encrypted_metadata_alias = "ignored"
    }
    method "aes_gcm" "m" { keys = key_provider.external.k }
    state { method = method.aes_gcm.m }
    """
    in_json = {
        "key_provider": {"external": {"k": {"command": ["sh", "keys.sh"]}}},
        "method": {"aes_gcm": {"m": {"keys": "key_provider.external.k"}}},
        "state": {"method": "method.aes_gcm.m"},
    }
    project.env["TF_ENCRYPTION"] = native if syntax == "native" else json.dumps(in_json)
    take_turns(project)
    assert set(project.state()["meta"]) == {"kept"}
    project.env["TF_ENCRYPTION"] = (
        UNENCRYPTED + "state {\nenforced = false\nmethod = method.unencrypted.none\n}"
    )
    assert "Unencrypted method is forbidden" in project.plan(code=1).text
    del project.env["TF_ENCRYPTION"]
    assert "Missing encryption method" in project.plan(code=1).text


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (
            provided_key("pbkdf2", 'passphrase = "hunter2"'),
            "TF_ENCRYPTION:1:1: key_provider.pbkdf2.main: the passphrase is too short",
        ),
        ('key_provider "pbkdf2" "k" { passphrase = "hunter2" oops }', "TF_ENCRYPTION:1:"),
        (provided_key("pbkdf2", PASSPHRASE.replace("200000", "9")), '"iterations" must be'),
        (provided_key("pbkdf2", 'pasphrase = "hunter2"'), 'no argument "pasphrase"'),
        (provided_key("pbkdf2", "chain = key_provider.pbkdf2.main"), "circular"),
        (provided_key("pbkdf2", "passphrase = var.absent"), "var.absent"),
        (provided_key("safe", ""), "the types of key provider are"),
        (provided_key("external", 'command = ["echo", "hello"]'), "did not begin with the line"),
        (
            'method "aes_gcm" "main" { keys = key_provider.pbkdf2.absent }\n',
            "declares key_provider.pbkdf2.absent",
        ),
        (fixed_key(length=20), "16, 24 or 32 bytes"),
        ("", "declares method.aes_gcm.main"),
    ],
)
def test_a_fault_is_named_before_anything_changes_and_shows_no_secret(project, content, words):
    project.write(
        "main.tf", 'resource "terraform_data" "a" {\nprovisioner "local-exec" { command = "touch made" }\n}'
    )
    project.env["TF_ENCRYPTION"] = f"{content}\n{BOTH}"
    said = project.apply(code=1).text
    assert words in said
    assert "hunter2" not in said
    assert not (project.folder / "made").exists()
    assert project.state() == {}


@pytest.mark.usefixtures("each_backend")
def test_an_apply_without_changes_migrates_to_and_from_encryption(project, state_server):
    def stored():
        return json.loads(state_server.state) if state_server.state else project.state()

    project.write("main.tf", CONFIGURATION)
    project.init()
    project.apply()
    encrypt(project, fixed_key() + BOTH)
    assert "it is not encrypted" in project.plan(code=1).text

    encrypt(project, fixed_key() + UNENCRYPTED + state_by("aes_gcm.main", "unencrypted.none"))
    assert "Unencrypted method configured" in project.plan("-detailed-exitcode").text
    assert "resources" in stored()
    project.apply()
    assert "encrypted_data" in stored()
    assert files_with(MARKER, project.folder) == []

    encrypt(project, fixed_key() + fixed_key("next", 1) + state_by("aes_gcm.next", "aes_gcm.main"))
    project.apply()
    # A fallback that is not needed may be incomplete.
    rest = provided_key("pbkdf2", 'passphrase = ""') + fixed_key("next", 1)
    encrypt(project, rest + state_by("aes_gcm.next", "aes_gcm.main"))
    project.tofu("plan", "-detailed-exitcode")
    settled = stored()
    project.apply()
    assert stored() == settled

    (project.folder / "encryption.tf").unlink()
    assert "it is encrypted" in project.plan(code=1).text
    encrypt(project, rest + UNENCRYPTED + state_by("unencrypted.none", "aes_gcm.next"))
    project.apply()
    assert stored()["outputs"]["first"]["value"] == f"{MARKER}-0"


@pytest.mark.usefixtures("encrypted")
def test_a_saved_plan(project):
    project.plan("-var=size=2", "-out=saved")
    assert files_with(MARKER, project.folder) == []
    assert f"{MARKER}-1" in project.nigari("show", "saved").text
    assert "digraph" in project.nigari("graph", "-plan=saved").stdout
    project.tofu("plan", "-out=theirs")
    assert "saved by OpenTofu" in project.apply("theirs", code=1).text

    encrypt(project, fixed_key() + "state { method = method.aes_gcm.main }")
    assert "it is encrypted" in project.apply("saved", code=1).text
    project.plan("-var=size=3", "-out=plain")
    (project.folder / "encryption.tf").unlink()
    assert "this directory has none" in project.apply("plain", code=1).text
    encrypt(project, fixed_key() + BOTH)
    assert "it is not encrypted" in project.apply("plain", code=1).text
    assert "1 added" in project.apply("saved").text
    project.tofu("plan", "-detailed-exitcode", "-var=size=2")


@pytest.mark.usefixtures("encrypted")
def test_every_state_command(project, state_server):
    project.apply("-var=size=3")
    assert project.outputs() == {"first": f"{MARKER}-0"}
    for command in [["show"], ["show", "terraform.tfstate"], ["state", "show", "terraform_data.item[0]"]]:
        assert MARKER in project.nigari(*command).text
    project.nigari("state", "mv", "terraform_data.item[2]", "terraform_data.item[3]")
    project.nigari("state", "rm", "terraform_data.item[3]")
    project.nigari("taint", "terraform_data.item[1]")
    project.nigari("untaint", "terraform_data.item[1]")
    pulled = project.nigari("state", "pull").stdout
    project.nigari("import", "-var=size=3", "terraform_data.item[2]", "imported")
    project.nigari("state", "push", "-force", "-", stdin=pulled)
    project.nigari("workspace", "new", "-state=terraform.tfstate", "copy")
    project.tofu("plan", "-detailed-exitcode", "-var=size=2")

    project.write("backend.tf.json", state_server.backend())
    project.init("-force-copy")
    project.tofu("plan", "-detailed-exitcode", "-var=size=2")
    assert b"encrypted_data" in state_server.state
    assert files_with(MARKER, project.folder) == []


@pytest.mark.usefixtures("encrypted")
def test_the_timeline_is_encrypted_since_it_has_ids(project):
    identifier = project.nigari("state", "pull").json()["resources"][0]["instances"][0]["attributes"]["id"]
    project.destroy()
    assert files_with(identifier, project.folder) == []
    assert project.nigari("runs", "show", "-json").json()["status"] == "succeeded"


@pytest.mark.usefixtures("encrypted")
def test_an_altered_label_is_refused(project):
    project.write("terraform.tfstate", json.dumps(project.state() | {"serial": 99}))
    assert "serial or lineage" in project.plan(code=1).text


@pytest.mark.parametrize("place", ["here", "cluster"])
def test_remote_states_have_their_own_methods(project, new_project, request, place):
    for name, key in [("a", fixed_key(first=1)), ("b", provided_key("pbkdf2", PASSPHRASE))]:
        other = new_project(name)
        other.write("main.tf", f'output "name" {{ value = "{name}" }}')
        encrypt(other, key + BOTH)
        other.tofu("apply", "-auto-approve")
        shutil.copy(other.folder / "terraform.tfstate", project.folder / f"{name}.json")
    reader = (
        'data "terraform_remote_state" "{0}" {{\nbackend = "local"\nconfig = {{ path = "{0}.json" }}\n}}\n'
    )
    output = 'output "name" {{ value = "${{data.terraform_remote_state.{}.outputs.name}}{}" }}\n'
    project.write("m/main.tf", reader.format("b") + output.format("b", ""))
    project.write(
        "main.tf",
        'module "m" { source = "./m" }\n' + reader.format("a") + output.format("a", "${module.m.name}"),
    )
    project.init()
    if place == "cluster":
        request.getfixturevalue("start_cluster")(workers=1)
    assert "it is encrypted" in project.plan(code=1).text
    sources = """
    remote_state_data_sources {
      default { method = method.aes_gcm.fixed }
      remote_state_data_source "m.b" { method = method.aes_gcm.main }
    }
    """
    encrypt(project, fixed_key("fixed", 1) + provided_key("pbkdf2", PASSPHRASE) + sources)
    project.apply()
    assert project.state()["outputs"]["name"]["value"] == "ab"


@pytest.mark.usefixtures("each_backend")
def test_a_killed_apply_is_recovered_from_an_encrypted_journal(trial, project):
    key = key_from_a_program(project)
    encrypt(project, key + BOTH)
    trial.start().kill()
    trial.ledger.release()
    assert [found for name in trial.ledger.objects for found in files_with(name, project.folder)] == []
    encrypt(project, fixed_key() + BOTH)
    assert "the key of the journal" in project.plan(code=1).text
    encrypt(project, key + fixed_key("next") + state_by("aes_gcm.next", "aes_gcm.main"))
    assert "Recovered run" in project.plan().text
    trial.expect_recovery(HOSTS)


def test_a_state_that_the_backend_refuses_is_rescued_encrypted(trial, project, state_server):
    encrypt(project, fixed_key() + BOTH)
    project.write("backend.tf.json", state_server.backend())
    apply = trial.start()
    state_server.refuses_writes = True
    trial.ledger.release()
    assert apply.wait() == 1
    assert [found for name in trial.ledger.objects for found in files_with(name, project.folder)] == []
    state_server.refuses_writes = False
    shutil.rmtree(project.folder / ".terraform/nigari")
    project.nigari("state", "push", "errored.tfstate")
    trial.expect_exact()
