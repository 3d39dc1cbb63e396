"""Compile each program once, into a cache that processes and threads share."""

import hashlib
import os
import re
import shutil
import sys
import tempfile
import zlib
from contextlib import nullcontext
from pathlib import Path

from filelock import FileLock
from tqdm import tqdm

from bayesglm.engines.toolchain import CmdStan, find_cmdstan, home


def executable(code: str, announce: bool = False) -> Path:
    """The compiled program, built now if the cache has no whole copy of it."""
    cmdstan = find_cmdstan()
    root = os.environ.get("BAYESGLM_BUILDS") or home() / "builds"
    folder = Path(root).expanduser().absolute() / _key(cmdstan.identity)
    built = folder / _key(code)
    if _is_whole(built):
        return built
    if announce:
        tqdm.write("Compiling the program, once for this shape of model", file=sys.stderr)
    folder.mkdir(parents=True, exist_ok=True)
    # A CmdStan's first build may make files that all its builds share, so that one runs alone.
    alone = nullcontext() if any(folder.glob("*.crc")) else FileLock(folder / "first.lock")
    with FileLock(built.with_suffix(".lock")), alone:
        if not _is_whole(built):
            compile_program(cmdstan, code, built)
            built.with_suffix(".crc").write_bytes(_checksum(built))
    return built


def compile_program(cmdstan: CmdStan, code: str, built: Path) -> None:
    # make cannot name a target with a space or a comma, but can name one inside its own folder.
    inside = not make_can_name(tempfile.gettempdir())
    with tempfile.TemporaryDirectory(prefix="bayesglm-", dir=cmdstan.path if inside else None) as d:
        scratch = Path(d)
        (scratch / "model.stan").write_text(code, encoding="utf-8")
        cmdstan.run("make", "-s", f"{scratch.name if inside else scratch}/model", scratch=scratch)
        built.unlink(missing_ok=True)
        shutil.move(scratch / "model", built)


def make_can_name(path: str | Path) -> bool:
    return bool(re.fullmatch(r"[\w./+@-]+", str(path)))


def _key(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def _checksum(file: Path) -> bytes:
    return b"%08x" % zlib.crc32(file.read_bytes())


def _is_whole(built: Path) -> bool:
    try:
        recorded = built.with_suffix(".crc").read_bytes()
        return os.access(built, os.X_OK) and recorded == _checksum(built)
    except OSError:
        return False
