"""Stored forms of passwords, so that we choose what a login costs."""

import base64
import hashlib
import hmac
import os


def new_password() -> str:
    return os.urandom(16).hex()


def verifier(password: str, iterations: int) -> str:
    """What PostgreSQL keeps in pg_authid (RFC 5803), and accepts in place of a password."""
    salt = os.urandom(16)
    salted = hashlib.pbkdf2_hmac("sha256", password.encode(), salt, iterations)
    stored_key = hashlib.sha256(hmac.digest(salted, b"Client Key", "sha256")).digest()
    server_key = hmac.digest(salted, b"Server Key", "sha256")
    parts = (base64.b64encode(part).decode() for part in (salt, stored_key, server_key))
    return "SCRAM-SHA-256${}:{}${}:{}".format(iterations, *parts)
