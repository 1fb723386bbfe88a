"""Just enough OpenPGP (RFC 4880) to sign a provider release, so that tests need no gpg and its agent."""

import base64
import hashlib
import struct

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa

VERSION, RSA, SHA256 = 4, 1, 8
SIGNATURE, PUBLIC_KEY, USER_ID = 2, 6, 13
OF_DOCUMENT, OF_USER_ID = 0x00, 0x13
CREATED = struct.pack(">I", 1_600_000_000)
USER = b"Test author <author@example.com>"


class SigningKey:
    def __init__(self, lifetime: int = 0) -> None:
        """`lifetime` is in seconds since 2020; 0 is for ever."""
        self._lifetime = bytes([5, 9]) + struct.pack(">I", lifetime)
        self._private = rsa.generate_private_key(65537, 2048)
        numbers = self._private.public_key().public_numbers()
        self._public = bytes([VERSION, *CREATED, RSA]) + _integer(numbers.n) + _integer(numbers.e)
        self._hashed_form = b"\x99" + _sized(self._public)
        self._id = hashlib.sha1(self._hashed_form).digest()[-8:]
        self.id = self._id.hex().upper()

    def armoured(self) -> str:
        """The public key, as a registry lists it."""
        user = b"\xb4" + struct.pack(">I", len(USER)) + USER
        certifies_and_signs = bytes([2, 27, 3])
        binding = self._signature(OF_USER_ID, self._hashed_form + user, certifies_and_signs + self._lifetime)
        text = base64.encodebytes(_packet(PUBLIC_KEY, self._public) + _packet(USER_ID, USER) + binding)
        return f"-----BEGIN PGP PUBLIC KEY BLOCK-----\n\n{text.decode()}-----END PGP PUBLIC KEY BLOCK-----\n"

    def sign(self, document: bytes) -> bytes:
        """A detached signature."""
        return self._signature(OF_DOCUMENT, document)

    def _signature(self, kind: int, data: bytes, subpackets: bytes = b"") -> bytes:
        created_and_issuer = bytes([5, 2, *CREATED, 9, 16, *self._id])
        head = bytes([VERSION, kind, RSA, SHA256]) + _sized(created_and_issuer + subpackets)
        signed = data + head + bytes([VERSION, 0xFF]) + struct.pack(">I", len(head))
        value = int.from_bytes(self._private.sign(signed, padding.PKCS1v15(), hashes.SHA256()))
        return _packet(SIGNATURE, head + _sized(b"") + hashlib.sha256(signed).digest()[:2] + _integer(value))


def _sized(data: bytes) -> bytes:
    return struct.pack(">H", len(data)) + data


def _packet(tag: int, body: bytes) -> bytes:
    return bytes([0x81 | tag << 2]) + _sized(body)


def _integer(value: int) -> bytes:
    return struct.pack(">H", value.bit_length()) + value.to_bytes((value.bit_length() + 7) // 8)
