"""`init` fetches from OCI registries, buckets and archives, with the logins that tofu would use."""

import base64
import hashlib
import io
import json
import shutil
import tarfile
from pathlib import Path

import pytest

from harness.loopback import Reply
from harness.moto import Moto
from harness.oci import LOGIN, OciRegistry
from harness.registry import as_json, tarball_of, zip_of
from harness.services.google import Google, Object

MODULE = "application/vnd.opentofu.modulepkg"
FILES = {"main.tf": "# top", "sub/main.tf": "# sub"}
HELPER = """#!/bin/sh
case $(cat) in
  https://127.0.0.1:*) echo '{"Username": "user", "Secret": "secret"}' ;;
  *) exit 1 ;;
esac
"""


def fetched(project, source, code=0, tool="nigari"):
    """The files of the module, or the error."""
    shutil.rmtree(project.folder / ".terraform", ignore_errors=True)
    project.write("main.tf", f'module "m" {{ source = "{source}" }}')
    result = getattr(project, tool)("get", "-no-color", code=code)
    folder = project.folder / ".terraform/modules/m"
    files = {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}
    return result.text if code else files


@pytest.fixture
def oci(project, tmp_path):
    with OciRegistry(tmp_path) as registry:
        project.env |= {"SSL_CERT_FILE": str(registry.authority), "HOME": str(tmp_path / "home")}
        project.env |= {"TF_CLI_CONFIG_FILE": str(project.write("cli.tfrc", ""))}
        project.env |= {"XDG_CONFIG_HOME": "", "XDG_RUNTIME_DIR": ""}
        yield registry


def test_an_oci_module_by_tag_and_by_digest(project, oci):
    source = f"oci://{oci.host}/acme/net"
    digest = oci.push("acme/net", "v1", MODULE, FILES)["digest"]
    oci.push("acme/net", "latest", MODULE, {"main.tf": "# latest"})
    oci.push("acme/net", "image", "application/other", FILES)
    assert fetched(project, f"{source}?tag=v1") == FILES == fetched(project, f"{source}?tag=v1", tool="tofu")
    assert fetched(project, f"{source}//sub?digest={digest}") == FILES
    assert fetched(project, source) == {"main.tf": "# latest"}
    for query, words in [
        ("tag=v2", "has no v2"),
        ("tag=image", "application/other"),
        ("ref=v1", "either ?tag="),
    ]:
        assert words in fetched(project, f"{source}?{query}", code=1)

    oci.pages[f"/v2/acme/net/manifests/{digest}"] = oci.pages["/v2/acme/net/manifests/latest"]
    assert "does not match the digest" in fetched(project, f"{source}?digest={digest}", code=1)
    oci.pages |= {path: Reply(200, zip_of({"main.tf": "# other"})) for path in oci.pages if "/blobs/" in path}
    assert "does not match the digest" in fetched(project, source, code=1)


@pytest.mark.parametrize(
    ("scheme", "settings", "docker"),
    [
        (
            "Basic",
            'oci_credentials "HOST/acme" {\nusername = "user"\npassword = "secret"\n}',
            {"auths": {"HOST": "wrong"}},
        ),
        (
            "Bearer",
            'oci_credentials "HOST" {\nusername = "user"\npassword = "wrong"\n}',
            {"auths": {"HOST/acme": "right", "HOST/acme/n": "wrong"}},
        ),
        ("Bearer", 'oci_credentials "HOST" {\naccess_token = "granted"\nrefresh_token = "refresh"\n}', {}),
        (
            "Bearer",
            'oci_default_credentials { docker_credentials_helper = "test" }',
            {"credsStore": "absent"},
        ),
        ("Basic", "", {"credHelpers": {"HOST": "test"}, "credsStore": "absent"}),
    ],
)
def test_the_closest_oci_login_is_used(project, oci, scheme, settings, docker):
    oci.push("acme/net", "latest", MODULE, FILES)
    oci.scheme, source = scheme, f"oci://{oci.host}/acme/net"
    assert "oci_credentials" in fetched(project, source, code=1)
    logins = {"right": LOGIN, "wrong": base64.b64encode(b"user:wrong").decode()}
    docker = docker | {
        "auths": {key: {"auth": logins[which]} for key, which in docker.get("auths", {}).items()}
    }
    project.write("../home/.docker/config.json", json.dumps(docker).replace("HOST", oci.host))
    project.write("cli.tfrc", settings.replace("HOST", oci.host))
    helper = project.write("bin/docker-credential-test", HELPER)
    helper.chmod(0o755)
    project.env["PATH"] += f":{helper.parent}"
    assert fetched(project, source) == FILES == fetched(project, source, tool="tofu")


def test_an_oci_mirror_gives_the_lock_file_that_tofu_writes(project, oci):
    for version in ["1.0.0", "1.2.0", "2.0.0"]:
        oci.push_provider("widget", version)
    arguments = 'repository_template = "%s"\ninclude = ["example.com/*/*"]'
    mirror = f"provider_installation {{\noci_mirror {{\n{arguments}\n}}\n}}"
    project.write("cli.tfrc", mirror % f"{oci.host}/${{namespace}}/${{type}}")
    required = 'widget = { source = "example.com/acme/widget", version = "~> 1.0" }'
    project.write("main.tf", f"terraform {{\nrequired_providers {{\n{required}\n}}\n}}")
    project.tofu("init")
    theirs = project.read(".terraform.lock.hcl")
    (project.folder / ".terraform.lock.hcl").unlink()
    shutil.rmtree(project.folder / ".terraform")
    project.init()
    assert project.read(".terraform.lock.hcl") == theirs
    assert "1.2.0" in theirs
    project.write("cli.tfrc", mirror % f"{oci.host}/other/${{namespace}}/${{type}}")
    assert "was not found in" in project.init("-upgrade", code=1).text
    project.write("cli.tfrc", mirror % f"{oci.host}/${{type}}")
    assert "must use ${namespace}" in project.init(code=1).text


def test_s3(project, processes):
    moto = Moto(processes)
    s3 = moto.client("s3")
    s3.put_bucket_versioning(Bucket="states", VersioningConfiguration={"Status": "Enabled"})
    first = s3.put_object(Bucket="states", Key="a b/net.zip", Body=zip_of(FILES))["VersionId"]
    s3.put_object(Bucket="states", Key="a b/net.zip", Body=zip_of({"main.tf": "# later"}))
    for key, text in [*FILES.items(), ("sub/", ""), ("../network/main.tf", "")]:
        s3.put_object(Bucket="states", Key=f"net/{key}".replace("net/../", ""), Body=text.encode())
    assert fetched(project, f"s3::{moto.url}/states/a b/net.zip") == {"main.tf": "# later"}
    assert fetched(project, f"s3::{moto.url}/states/a%20b/net.zip?version={first}") == FILES
    assert "NoSuchKey" in fetched(project, f"s3::{moto.url}/states/absent.zip", code=1)
    assert "no objects below" in fetched(project, f"s3::{moto.url}/states/absent", code=1)
    project.env["AWS_ENDPOINT_URL_S3"] = moto.url
    assert fetched(project, "states.s3.eu-west-1.amazonaws.com/net") == FILES


class Modules(Google):
    """Plays Google's own host, and lists all that is below a prefix."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder, "storage.googleapis.com")

    def serve(self, request):
        request.headers.replace_header("Host", "storage.google.test")
        return super().serve(request)


def test_gcs(project, tmp_path):
    with Modules(tmp_path / "google") as google:
        project.env |= google.env | {"GOOGLE_OAUTH_ACCESS_TOKEN": "made-up"}
        contents = {
            "m/net.tgz": tarball_of(FILES),
            "net/a.tf": b"# a",
            "net/b.tf": b"# b",
            "network/c.tf": b"",
        }
        google.objects |= {name: Object(content, 1, None, None) for name, content in contents.items()}
        bucket = "www.googleapis.com/storage/v1/states"
        assert fetched(project, f"gcs::https://{bucket}/m/net.tgz") == FILES
        assert fetched(project, f"{bucket}/net") == {"a.tf": "# a", "b.tf": "# b"}
        assert google.token == "made-up"
        project.env["GOOGLE_OAUTH_ACCESS_TOKEN"] = "revoked"
        assert "403 Forbidden" in fetched(project, f"{bucket}/net", code=1)


@pytest.mark.parametrize(("compression", "digest"), [("gz", "md5"), ("bz2", "sha1"), ("xz", "sha512")])
def test_archives_with_hard_links_and_checksums(project, registry, compression, digest):
    def publish(target):
        buffer, link = io.BytesIO(), tarfile.TarInfo("sub/main.tf")
        link.type, link.linkname = tarfile.LNKTYPE, target
        with tarfile.open(fileobj=buffer, mode=f"w:{compression}") as archive:
            archive.add(project.write("content", "# same"), "main.tf")
            archive.addfile(link)
        registry.pages[f"/m.tar.{compression}"] = Reply(200, buffer.getvalue())
        return hashlib.new(digest, buffer.getvalue()).hexdigest()

    source, checksum = f"{registry.url}/m.tar.{compression}", publish("./main.tf")
    registry.pages["/sums"] = Reply(200, f"{'0' * 64}  m.zip\r\n{checksum} *m.tar.{compression}\r\n".encode())
    for given in [f"{digest}:{checksum}", checksum.upper(), f"file:{registry.url}/sums"]:
        assert fetched(project, f"{source}?checksum={given}") == dict.fromkeys(FILES, "# same")
    publish("../../../../content")
    assert "does not match" in fetched(project, f"{source}?checksum={checksum}", code=1)
    assert "leads outside" in fetched(project, source, code=1)


def test_netrc_gives_an_archive_its_login(project, registry):
    registry.pages["/m.zip"] = Reply(200, zip_of(FILES))
    registry.pages["/m"] = Reply(200, headers={"X-Terraform-Get": f"{registry.url}/m.zip"})
    netrc = f"machine other.test login a password b\nmachine {registry.host} login user password secret\n"
    project.env["NETRC"] = str(project.write("netrc", netrc))
    assert fetched(project, f"{registry.url}/m") == FILES
    assert [request.headers["Authorization"] for request in registry.requests] == [f"Basic {LOGIN}"] * 2


def test_a_registry_that_redirects_throttles_and_serves_its_own_archives(project, registry):
    registry.token = "made-up"
    project.write("cli.tfrc", f'credentials "{registry.host}" {{ token = "made-up" }}')
    registry.add_module("net", "1.0.0", {})
    base = "/v1/modules/acme/net/any"
    registry.pages["/v1/moved"] = registry.pages[f"{base}/versions"]
    registry.pages[f"{base}/versions"] = Reply(307, headers={"Location": "/v1/moved"})
    registry.first["/v1/moved"].append(Reply(429, headers={"Retry-After": "1"}))
    registry.pages[f"{base}/1.0.0/download"] = as_json({"location": "blob", "use_registry_credentials": True})
    registry.pages[f"{base}/1.0.0/blob"] = Reply(200, tarball_of(FILES))
    assert fetched(project, f"{registry.host}/acme/net/any") == FILES


def test_from_module_copies_what_tofu_copies(project, new_project, registry):
    files = {"main.tf": 'module "sub" { source = "./sub" }', "sub/main.tf": "", ".hidden": ""}
    registry.add_module("net", "1.0.0", files)
    for name, text in files.items():
        project.write(f"template/{name}", text)
    for number, source in enumerate([f"{registry.host}/acme/net/any", "../project/template"]):
        ours, theirs = new_project(f"ours{number}"), new_project(f"theirs{number}")
        ours.env = theirs.env = project.env
        ours.init(f"-from-module={source}")
        theirs.tofu("init", f"-from-module={source}")
        assert sorted(path.name for path in ours.folder.iterdir()) == sorted(
            path.name for path in theirs.folder.iterdir()
        )
        ours.plan()
        assert "needs an empty directory" in ours.init(f"-from-module={source}", code=1).text
