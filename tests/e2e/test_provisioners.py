"""Provisioners: `local-exec`, and `remote-exec` and `file` against a real sshd."""

import os
import select
import signal
import socket
import socketserver
import tempfile
import threading
from contextlib import suppress

import pytest

from harness import environment
from harness.ports import free_port
from harness.processes import is_running
from harness.sshd import Sshd
from harness.state import objects
from harness.waiting import wait_until


@pytest.fixture
def sshd(processes, tmp_path):
    return Sshd(processes, tmp_path / "sshd")


@pytest.fixture
def remote(tmp_path):
    """A folder that stands for the other machine's disk, with a name that a shell would split."""
    (tmp_path / "far away").mkdir()
    return tmp_path / "far away"


def block(header, **arguments):
    return f"{header} {{\n" + "".join(f"{name} = {value}\n" for name, value in arguments.items()) + "}\n"


def connection(sshd, **changes):
    arguments = {
        "host": '"127.0.0.1"',
        "port": sshd.port,
        "user": f'"{sshd.user}"',
        "private_key": f'file("{sshd.client_key}")',
        "host_key": f'file("{sshd.host_key}.pub")',
        "script_path": f'"{sshd.folder}/script %RAND%.sh"',
        "agent": "false",
    }
    return block("connection", **arguments | changes)


def configure(project, *blocks):
    project.write("main.tf", f'resource "terraform_data" "a" {{\n{"".join(blocks)}}}')
    project.init()


def statuses(project):
    return [entry.get("status") for _, _, entry in objects(project.state())]


def test_remote_exec_runs_inline_commands_and_scripts_in_order(project, sshd, remote):
    project.write("second.sh", f"#!/bin/sh\necho two >> '{remote}/log'")
    configure(
        project,
        connection(sshd),
        block('provisioner "remote-exec"', inline=f"""["echo one >> '{remote}/log'", "expr 6000 + 789"]"""),
        block('provisioner "remote-exec"', scripts='["second.sh"]'),
    )
    assert "(remote-exec): 6789" in project.apply().text
    assert (remote / "log").read_text() == "one\ntwo\n"
    assert [script.read_text() for script in sshd.folder.glob("script *.sh")] == ["", ""]


def test_file_uploads_content_files_and_folders_through_a_bastion(project, sshd, remote):
    project.write("tree/top", "top")
    project.write("tree/inner/deep", "deep" * 1_000_000)
    configure(
        project,
        connection(sshd, bastion_host='"127.0.0.1"'),
        block('provisioner "file"', content='"héllo"', destination=f'"{remote}/content"'),
        block('provisioner "file"', source='"tree/top"', destination=f'"{remote}/renamed"'),
        block('provisioner "file"', source='"tree"', destination=f'"{remote}"'),
        block('provisioner "file"', source='"tree/"', destination=f'"{remote}"'),
    )
    project.apply()
    sizes = {
        str(path.relative_to(remote)): path.stat().st_size for path in remote.rglob("*") if path.is_file()
    }
    assert sizes == {
        "content": 6,
        "renamed": 3,
        "top": 3,
        "inner/deep": 4_000_000,
        "tree/top": 3,
        "tree/inner/deep": 4_000_000,
    }


def test_a_failing_script_or_upload_taints_the_object(project, sshd, remote):
    configure(project, connection(sshd), block('provisioner "remote-exec"', inline='["exit 7"]'))
    assert "exit status: 7" in project.apply(code=1).text
    configure(
        project,
        connection(sshd),
        block('provisioner "file"', content='"x"', destination=f'"{remote}/no/such/file"'),
    )
    assert "upload failed" in project.apply(code=1).text
    assert statuses(project) == ["tainted"]


@pytest.mark.parametrize("fault", ["host_key", "private_key", "port"])
def test_nothing_runs_without_the_right_host_and_key(project, sshd, remote, fault):
    stranger = sshd.new_key("stranger")
    wrong = {"host_key": f'file("{stranger}.pub")', "private_key": f'file("{stranger}")', "port": free_port()}
    script = block('provisioner "remote-exec"', inline=f"""["touch '{remote}/ran'"]""")
    configure(project, connection(sshd, timeout='"1s"', **{fault: wrong[fault]}), script)
    assert "No connection was made" in project.apply(code=1).text
    assert list(remote.iterdir()) == []


def test_winrm_is_refused_by_name(project):
    winrm = block("connection", type='"winrm"', host='"127.0.0.1"', port=free_port())
    configure(project, winrm, block('provisioner "remote-exec"', inline='["dir"]'))
    assert "winrm" in project.apply(code=1).text.lower()


def test_local_exec_hides_a_sensitive_commands_output_even_when_it_fails(project):
    configure(project, block('provisioner "local-exec"', command='"expr ${sensitive(6000)} + 789; exit 1"'))
    text = project.apply(code=1).text
    assert "output suppressed" in text
    assert "6789" not in text


def test_a_second_interrupt_ends_a_command_and_its_children(project):
    configure(
        project,
        block('provisioner "local-exec"', command='"sleep 600 & echo $! > pid; expr 6000 + 789; wait"'),
    )
    apply = project.apply_on_a_terminal()
    apply.wait_for_log("6789")
    apply.ctrl_c()
    apply.wait_for_log("Interrupt again")
    assert is_running(int(project.read("pid")))
    apply.ctrl_c()
    assert apply.wait() == 1
    wait_until(lambda: not is_running(int(project.read("pid"))), "the command's child to end")
    assert statuses(project) == ["tainted"]


def test_killing_the_jobs_process_group_ends_a_commands_children(project):
    configure(
        project,
        block('provisioner "local-exec"', command='"sleep 600 & echo $! > pid; expr 6000 + 789; wait"'),
    )
    apply = project.start_apply()
    apply.wait_for_log("6789")
    os.killpg(apply.pid, signal.SIGKILL)
    wait_until(lambda: not is_running(int(project.read("pid"))), "the command's child to end")


def test_a_file_for_a_folder_is_named_after_it_as_by_opentofu(project, sshd, remote):
    configure(
        project, connection(sshd), block('provisioner "file"', content='"x"', destination=f'"{remote}/"')
    )
    project.apply()
    assert [(path.name, path.read_text()) for path in remote.iterdir()] == [(remote.name, "x")]


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("ecdsa", {"Ciphers": "aes128-gcm@openssh.com", "KexAlgorithms": "ecdh-sha2-nistp384"}),
        (
            "ed25519",
            {"Ciphers": "aes256-ctr", "MACs": "hmac-sha2-256", "KexAlgorithms": "ecdh-sha2-nistp256"},
        ),
        (
            "ecdsa",
            {"Ciphers": "aes128-ctr", "MACs": "hmac-sha1", "KexAlgorithms": "diffie-hellman-group14-sha256"},
        ),
    ],
)
def test_a_hardened_or_an_old_host_is_reached(project, processes, tmp_path, kind, options):
    sshd = Sshd(processes, tmp_path / "sshd", **options)
    key = sshd.new_key("other", kind)
    sshd.client_key.with_suffix(".pub").write_text(key.with_suffix(".pub").read_text())
    script = block('provisioner "remote-exec"', inline='["expr 6000 + 789"]')
    configure(project, connection(sshd, private_key=f'file("{key}")', timeout='"20s"'), script)
    assert "6789" in project.apply().text


def certify(project, sshd, key, authority, *flags):
    keygen = environment.program("ssh-keygen")
    project.run(keygen, "-s", str(authority), "-I", "test", *flags, f"{key}.pub")


@pytest.mark.parametrize(("name", "code"), [("127.0.0.1", 0), ("elsewhere", 1)])
def test_a_host_is_trusted_by_a_certificate_for_its_name(project, processes, sshd, tmp_path, name, code):
    authority = sshd.new_key("authority", "ecdsa")
    certify(project, sshd, sshd.host_key, authority, "-h", "-n", name)
    options = {"HostKey": str(sshd.host_key), "HostCertificate": f"{sshd.host_key}-cert.pub"}
    certified = Sshd(processes, tmp_path / "certified", **options)
    login = connection(certified, host_key=f'file("{authority}.pub")', timeout='"1s"' if code else "null")
    configure(project, login, block('provisioner "remote-exec"', inline='["true"]'))
    project.apply(code=code)


@pytest.mark.parametrize("holds", ["key", "certificate"])
def test_the_agent_logs_in_and_is_forwarded_unless_it_is_off(project, processes, sshd, holds):
    programs = environment.program("sshd").resolve().parent
    if holds == "certificate":
        authority = sshd.new_key("authority")
        certify(project, sshd, sshd.client_key, authority, "-n", sshd.user)
        trusted = "cert-authority " + authority.with_suffix(".pub").read_text()
        sshd.client_key.with_suffix(".pub").write_text(trusted)
    with tempfile.TemporaryDirectory() as short:
        project.env["SSH_AUTH_SOCK"] = f"{short}/agent"
        agent = processes.start("agent", [programs / "ssh-agent", "-D", "-a", f"{short}/agent"])
        agent.wait_for_log("Agent pid")
        project.run(programs / "ssh-add", str(sshd.client_key))
        script = block('provisioner "remote-exec"', inline='["ssh-add -l"]')
        configure(project, connection(sshd, private_key="null", agent="null", timeout='"20s"'), script)
        assert "(RSA)" in project.apply().text
        if holds == "key":
            configure(project, connection(sshd), script)
            assert "exit status: 2" in project.apply("-replace=terraform_data.a", code=1).text


def test_a_certificate_logs_in_through_a_proxy(project, sshd, remote):
    key, authority = sshd.new_key("certified"), sshd.new_key("authority")
    certify(project, sshd, key, authority, "-n", sshd.user)
    trusted = sshd.client_key.with_suffix(".pub")
    trusted.write_text("cert-authority " + authority.with_suffix(".pub").read_text())
    requests = []

    class Tunnel(socketserver.BaseRequestHandler):
        def handle(self):
            requests.append(self.request.recv(4096).decode())
            with socket.create_connection(("127.0.0.1", sshd.port)) as onward, suppress(ConnectionError):
                self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                other = {self.request: onward, onward: self.request}
                while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                    other[ready].sendall(data)

    with socketserver.TCPServer(("127.0.0.1", 0), Tunnel) as proxy:
        threading.Thread(target=proxy.handle_request, daemon=True).start()
        through = {
            "proxy_host": '"127.0.0.1"',
            "proxy_port": proxy.server_address[1],
            "proxy_user_name": '"u"',
            "proxy_user_password": '"p"',
        }
        login = connection(
            sshd, private_key=f'file("{key}")', certificate=f'file("{key}-cert.pub")', **through
        )
        configure(project, login, block('provisioner "file"', content='"x"', destination=f'"{remote}/file"'))
        project.apply()
    assert (remote / "file").read_text() == "x"
    assert requests[0].startswith(f"CONNECT 127.0.0.1:{sshd.port} ")
    assert "Basic dTpw" in requests[0]
