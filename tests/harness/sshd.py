"""An OpenSSH server on loopback that lets the current user in with a key made for the test."""

import getpass
import os
from pathlib import Path

from harness import environment
from harness.ports import free_port, listening
from harness.processes import Processes, run

# Run by root, sshd insists on an account and a folder of its own. It gets both in a private mount namespace.
AS_ROOT = """
set -e
{ cat /etc/passwd; echo sshd:x:65534:65534::/:/bin/false; } > passwd
mount --bind passwd /etc/passwd
[ -d /var/empty ] || { mount -t tmpfs tmpfs /var; mkdir -m 755 /var/empty; }
exec "$@"
"""


class Sshd:
    def __init__(self, processes: Processes, folder: Path, **options: str) -> None:
        folder.mkdir()
        self.folder, self.port, self.user = folder, free_port(), getpass.getuser()
        self.host_key, self.client_key = self.new_key("host"), self.new_key("client", "rsa")
        sshd = environment.program("sshd").resolve()
        settings = {
            "ListenAddress": f"127.0.0.1:{self.port}",
            "HostKey": self.host_key,
            "AuthorizedKeysFile": f"{self.client_key}.pub",
            "PidFile": "none",
            "StrictModes": "no",
            "PasswordAuthentication": "no",
            "KbdInteractiveAuthentication": "no",
            "PerSourcePenalties": "no",
            # So that a session finds the scp that came with this server.
            "SetEnv": f"PATH={sshd.parent}:/usr/bin:/bin",
            **options,
        }
        (folder / "config").write_text("".join(f"{name} {value}\n" for name, value in settings.items()))
        wrapper = ["unshare", "--mount", "sh", "-c", AS_ROOT, "sh"] if os.geteuid() == 0 else []
        process = processes.start("sshd", [*wrapper, sshd, "-D", "-e", "-f", folder / "config"])
        process.wait_for(lambda: listening(self.port), "its port opened")

    def new_key(self, name: str, kind: str = "ed25519") -> Path:
        command = [environment.program("ssh-keygen"), "-q", "-t", kind, "-N", "", "-f", name]
        result = run([str(word) for word in command], self.folder, environment.clean_environment())
        assert result.code == 0, result.text
        return self.folder / name
