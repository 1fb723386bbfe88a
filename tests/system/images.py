"""Makes base images out of this machine's own programs, so that none has to be pulled."""

import re
import subprocess
import tarfile
from collections.abc import Mapping, Sequence
from pathlib import Path


def libraries(program: Path) -> list[Path]:
    listing = subprocess.run(["ldd", program], check=True, capture_output=True, text=True).stdout
    return [Path(path) for path in re.findall(r"(/\S+) \(0x", listing)]


def write_root(archive: Path, files: Mapping[str, Path], programs: Sequence[Path]) -> None:
    """For `docker import`. `files` says where each goes, and `programs` whose libraries go into /lib."""
    needed = {library for program in programs for library in libraries(program.resolve())}
    placed = {f"{'lib64' if 'ld-linux' in path.name else 'lib'}/{path.name}": path for path in sorted(needed)}
    with tarfile.open(archive, "w", dereference=True) as root:
        for name, path in (placed | dict(files)).items():
            root.add(path, name)
