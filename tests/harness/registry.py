"""A provider and module registry on loopback, over TLS, that follows the published protocols."""

import hashlib
import io
import ipaddress
import json
import platform
import ssl
import tarfile
import zipfile
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from harness.loopback import LoopbackServer, Reply, Request
from harness.openpgp import SigningKey

OS = platform.system().lower()
ARCH = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
PLATFORM = f"{OS}_{ARCH}"


def zip_of(files: dict[str, str]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, text in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o100755 << 16
            archive.writestr(entry, text)
    return buffer.getvalue()


def tarball_of(files: dict[str, str], links: dict[str, str] | None = None) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, target in (links or {}).items():
            entry = tarfile.TarInfo(name)
            entry.type, entry.linkname = tarfile.SYMTYPE, target
            archive.addfile(entry)
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text.encode())
            archive.addfile(entry, io.BytesIO(text.encode()))
    return buffer.getvalue()


def as_json(document: Any) -> Reply:
    return Reply(200, json.dumps(document).encode())


class Registry(LoopbackServer):
    """Everything is in the namespace `acme`. `pages` is open to tests that want a server to misbehave."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"https://{self.host}"
        self.authority = folder / "authority.pem"
        self.socket = _tls_context(self.authority).wrap_socket(self.socket, server_side=True)
        self.key = SigningKey()
        self.token: str | None = None
        self.requests: list[Request] = []
        services = {"providers.v1": "/v1/providers/", "modules.v1": "/v1/modules/"}
        self.pages = {"/.well-known/terraform.json": as_json(services)}
        # For each path, replies that are given once each before its page is.
        self.first: dict[str, list[Reply]] = defaultdict(list)
        self._versions: dict[str, list[dict[str, Any]]] = defaultdict(list)

    def answer(self, request: Request) -> Reply:
        self.requests.append(request)
        authorised = self.token is None or request.headers["Authorization"] == f"Bearer {self.token}"
        if request.path.startswith("/v1/") and not authorised:
            return Reply(401)
        if self.first[request.path]:
            return self.first[request.path].pop(0)
        return self.pages.get(request.path, Reply(404))

    def downloads(self) -> list[Request]:
        return [request for request in self.requests if request.path.endswith((".zip", ".tar.gz"))]

    def add_provider(self, name: str, version: str, package: bytes | None = None) -> str:
        """Publishes a signed release, also for plan9_arm. Gives the path of this platform's archive."""
        program, stem = f"terraform-provider-{name}_v{version}", f"terraform-provider-{name}_{version}"
        packages = {
            (OS, ARCH): package or zip_of({program: version, "docs/a.md": "a"}),
            ("plan9", "arm"): zip_of({program: "plan9"}),
        }
        base, sums = f"/v1/providers/acme/{name}", b""
        for (system, arch), content in packages.items():
            file, checksum = f"{stem}_{system}_{arch}.zip", hashlib.sha256(content).hexdigest()
            sums += f"{checksum}  {file}\n".encode()
            self.pages[f"/files/{file}"] = Reply(200, content)
            download = {
                "os": system,
                "arch": arch,
                "protocols": ["5.0"],
                "filename": file,
                "download_url": f"/files/{file}",
                "shasum": checksum,
                "shasums_url": f"/files/{stem}_SHA256SUMS",
                "shasums_signature_url": f"/files/{stem}_SHA256SUMS.sig",
                "signing_keys": {"gpg_public_keys": [{"ascii_armor": self.key.armoured()}]},
            }
            self.pages[f"{base}/{version}/download/{system}/{arch}"] = as_json(download)
        self.pages[f"/files/{stem}_SHA256SUMS"] = Reply(200, sums)
        self.pages[f"/files/{stem}_SHA256SUMS.sig"] = Reply(200, self.key.sign(sums))
        targets = [{"os": system, "arch": arch} for system, arch in packages]
        self._versions[base].append({"version": version, "protocols": ["5.0"], "platforms": targets})
        self.pages[f"{base}/versions"] = as_json({"versions": self._versions[base]})
        return f"/files/{stem}_{PLATFORM}.zip"

    def add_module(self, name: str, version: str, files: dict[str, str]) -> None:
        """Publishes `acme/NAME/any` as a tarball with one folder at its top, as code hosts make them."""
        base, archive = f"/v1/modules/acme/{name}/any", f"/files/{name}-{version}.tar.gz"
        self.pages[archive] = Reply(200, tarball_of({f"top/{path}": text for path, text in files.items()}))
        self._versions[base].append({"version": version})
        self.pages[f"{base}/versions"] = as_json({"modules": [{"versions": self._versions[base]}]})
        self.pages[f"{base}/{version}/download"] = Reply(204, headers={"X-Terraform-Get": f"{archive}//top"})


def _tls_context(authority_file: Path) -> ssl.SSLContext:
    key = ec.generate_private_key(ec.SECP256R1())
    now = datetime.now(UTC)

    def certificate(name: str, extension: x509.ExtensionType) -> bytes:
        builder = x509.CertificateBuilder(
            issuer_name=x509.Name.from_rfc4514_string("CN=authority"),
            subject_name=x509.Name.from_rfc4514_string(f"CN={name}"),
            public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=now - timedelta(days=1),
            not_valid_after=now + timedelta(days=1),
        )
        signed = builder.add_extension(extension, critical=True).sign(key, hashes.SHA256())
        return signed.public_bytes(serialization.Encoding.PEM)

    authority_file.write_bytes(certificate("authority", x509.BasicConstraints(ca=True, path_length=None)))
    loopback = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    private = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    server_file = authority_file.with_name("server.pem")
    server_file.write_bytes(private + certificate("registry", loopback))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(server_file)
    return context
