"""Collects the licences of the crates that are linked into the binary, from those crates' own files."""

import json
import re
import subprocess
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

LICENCE_FILE = re.compile(r"(licen[cs]e|unlicense|copying|copyright|notice)(?!.*\.rs$).*", re.IGNORECASE)

# The licences that let the binary be passed on with no more than these notices.
PERMISSIVE = {"Apache-2.0", "BSD-2-Clause", "BSD-3-Clause", "MIT", "Unicode-3.0", "Zlib", "bzip2-1.0.6"}

# Crates that were published without a licence file, each with a file of another crate that has its terms.
BORROWED = {
    "alloc-stdlib": ("alloc-no-stdlib", "LICENSE"),
    "flatbuffers": ("serde", "LICENSE-APACHE"),
    "mimalloc": ("libmimalloc-sys", "mimalloc/LICENSE"),
}

# Zstandard offers the GPL as another choice, and is used under its BSD licence.
NOT_CHOSEN = "zstd-sys-*/zstd/COPYING"


@dataclass(frozen=True)
class Crate:
    name: str
    version: str
    licence: str
    folder: Path


def cargo(*arguments: str) -> str:
    return subprocess.check_output(["cargo", *arguments, "--locked", "--quiet"], text=True)


def linked_crates(target: str) -> list[Crate]:
    # `cargo metadata` alone would count the features that only the tests turn on.
    tree = cargo("tree", f"--target={target}", "--edges=normal,no-proc-macro", "--prefix=none")
    linked = set(re.findall(r"^(\S+) v(\S+)", tree, re.MULTILINE))
    packages = json.loads(cargo("metadata", "--format-version=1", f"--filter-platform={target}"))["packages"]
    return [
        Crate(each["name"], each["version"], each["license"] or "", Path(each["manifest_path"]).parent)
        for each in packages
        if (each["name"], each["version"]) in linked and each["name"] != "twinfs"
    ]


def is_permissive(expression: str) -> bool:
    """Whether each term of an SPDX expression offers a permissive choice. It errs towards no."""
    terms = [re.split(r" OR |/", term.strip("()")) for term in expression.split(" AND ")]
    return all(any(choice.strip() in PERMISSIVE for choice in choices) for choices in terms)


def licence_files(crate: Crate, crates: list[Crate]) -> list[Path]:
    files = [path for path in crate.folder.rglob("*") if LICENCE_FILE.fullmatch(path.name) and path.is_file()]
    if files:
        return sorted(path for path in files if not path.match(NOT_CHOSEN))
    if crate.name not in BORROWED:
        raise SystemExit(f"{crate.name} has no licence file; add it to BORROWED in packaging/licences.py")
    lender, name = BORROWED[crate.name]
    return [next(other.folder for other in crates if other.name == lender) / name]


def of_crates(target: str) -> str:
    """A list of the crates, and then each distinct text once, under the crates that have it."""
    crates = linked_crates(target)
    lines = ["twinfs is built from these crates, some of which hold C libraries or data.", ""]
    holders: dict[str, list[str]] = defaultdict(list)
    for crate in crates:
        if not is_permissive(crate.licence):
            raise SystemExit(f"{crate.name} is under '{crate.licence}', which packaging/licences.py refuses")
        lines.append(f"{crate.name} {crate.version}: {crate.licence}")
        for path in licence_files(crate, crates):
            name = path.relative_to(crate.folder) if path.is_relative_to(crate.folder) else crate.licence
            holders[path.read_text(encoding="utf-8").strip("\n")].append(f"{crate.name} ({name})")
    for text, names in holders.items():
        lines += ["", "=" * 80, *names, "=" * 80, "", text]
    return "\n".join(lines) + "\n"


def of_standard_library() -> bytes:
    sysroot = subprocess.check_output(["rustc", "--print=sysroot"], text=True).strip()
    path = Path(sysroot, "share/doc/rust/COPYRIGHT-library.html")
    if not path.exists():
        raise SystemExit(f"{path} is missing; use a Rust from rustup, which has the library's licences")
    return path.read_bytes()
