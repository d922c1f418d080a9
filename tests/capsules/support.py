"""Helpers that damage capsules, and a writer of npm ForkMind's format that shares no code with the reader."""

import base64
import hashlib
import json
import os

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

PASSPHRASE = "correct horse battery"


def rot(folder, which=slice(None)):
    """Flip a bit in each of a folder's segment files, or in a slice of them."""
    files = sorted(folder.rglob("seg-*.enc"))[which]
    assert files
    for file in files:
        data = file.read_bytes()
        file.write_bytes(data[:-1] + bytes([data[-1] ^ 1]))


def snapshot(folder):
    """Return every file under a folder, by its relative path."""
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def ciphertext(box):
    return [*box.store.rglob("*.enc"), *box.home.rglob("*.enc")]


def _blob(key, plain):
    nonce = os.urandom(12)
    return nonce + AESGCM(key).encrypt(nonce, plain, None)


def _npm_capsule(title, items, key):
    segments = []
    blobs = {}

    def add(role, text, parents):
        name = hashlib.sha256(f"{text}\0{','.join(sorted(parents))}".encode()).hexdigest()[:12]
        digest = hashlib.sha256(text.encode()).hexdigest()
        segments.append({"id": name, "parents": parents, "role": role, "bytes": len(text), "sha256": digest})
        blobs[name] = _blob(key, text.encode())

    for item in items:
        add(item["role"], item["content"], list(blobs)[-1:])
    add("root", json.dumps({"title": title, "order": list(blobs)}, separators=(",", ":")), list(blobs))
    root = segments[-1]["id"]
    fields = {"capsuleVersion": 1, "id": root, "createdAt": "2026-01-01T00:00:00.000Z", "title": title}
    return {**fields, "digest": None, "bytes": 99, "dag": {"root": root, "segments": segments}}, blobs


def write_npm_capsule(box, title, items):
    master = b"m" * 32
    key = os.urandom(32)
    (box.home / "keys").mkdir(exist_ok=True)
    (box.home / "keys" / f"{hashlib.sha256(bytes(box.dir)).hexdigest()[:12]}.key").write_text(master.hex())
    manifest, blobs = _npm_capsule(title, items, key)
    crypto = {"alg": "aes-256-gcm", "wrappedKey": _blob(master, key.hex().encode()).hex()}
    folder = box.store / "contexts" / manifest["id"]
    folder.mkdir(parents=True)
    (folder / "manifest.json").write_text(json.dumps({**manifest, "sourceNodeIds": [], "crypto": crypto}))
    for name, blob in blobs.items():
        (folder / f"seg-{name}.enc").write_bytes(blob)
    return manifest["id"]


def npm_bundle(title, items):
    key = hashlib.scrypt(PASSPHRASE.encode(), salt=b"salt", n=32768, r=8, p=1, maxmem=1 << 27, dklen=32)
    fields, blobs = _npm_capsule(title, items, key)
    return {
        "format": "forkmind-capsule-export",
        "exportVersion": 1,
        "exportedAt": fields["createdAt"],
        **fields,
        "kdf": {"alg": "scrypt", "salt": b"salt".hex(), "N": 32768, "r": 8, "p": 1},
        "segments": {name: base64.b64encode(blob).decode() for name, blob in blobs.items()},
    }
