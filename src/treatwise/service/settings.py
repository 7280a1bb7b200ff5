"""The service's settings file. Secrets are never in it: they come from the environment."""

import ipaddress
import os
import tomllib
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, IPvAnyNetwork, ValidationError, ValidationInfo, model_validator

from treatwise.errors import TreatwiseError
from treatwise.study.settings import Settings

TOKEN = "TREATWISE_TOKEN"
PROXY_SECRET = "TREATWISE_PROXY_SECRET"
OIDC_SECRET = "TREATWISE_OIDC_SECRET"
SHORTEST_SECRET = 24


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def private_url(url: str) -> str:
    """`url`, if what is sent there cannot be overheard."""
    parts = urlsplit(url)
    secure = parts.scheme == "https" or (parts.scheme == "http" and is_loopback(parts.hostname))
    if not (secure and parts.hostname) or parts.username:
        raise ValueError("should be an https:// address; http:// is for this machine only")
    return url


def _origin(url: str) -> str:
    parts = urlsplit(private_url(url).lower())
    if parts.path.strip("/") or parts.query or parts.fragment:
        raise ValueError("should be a scheme and a host, with no path")
    return f"{parts.scheme}://{parts.netloc}".removesuffix(":443" if parts.scheme == "https" else ":80")


def _beside_the_file(path: Path, info: ValidationInfo) -> Path:
    found = Path(info.context or ".") / path.expanduser()
    if not found.exists():
        raise ValueError(f"{found} does not exist")
    return found


Role = Literal["read", "treat", "administer"]
Url = Annotated[str, AfterValidator(private_url)]
Origin = Annotated[str, AfterValidator(_origin)]
File = Annotated[Path, AfterValidator(_beside_the_file)]


class Tls(Settings):
    certificate: File
    key: File


class Proxy(Settings):
    """A reverse proxy at `addresses`, which may end TLS and may name the user, and their groups, in headers."""

    addresses: tuple[IPvAnyNetwork, ...] = Field(min_length=1)
    tls: bool = False
    user_header: str | None = Field(default=None, min_length=1)
    groups_header: str | None = Field(default=None, min_length=1)

    def is_at(self, address: str) -> bool:
        return any(ipaddress.ip_address(address) in network for network in self.addresses)


class Oidc(Settings):
    """An OpenID Connect issuer. API tokens are for `audience`; with `client_id`, browsers can sign in."""

    issuer: Url
    audience: str = Field(min_length=1)
    client_id: str | None = None
    user_claim: str = "sub"
    users: tuple[str, ...] | None = None
    groups_claim: str = "groups"
    scopes: tuple[str, ...] = ("profile", "email")


class Grant(Settings):
    """A role for some `users` and for the members of some `groups`: at `sites`, or everywhere."""

    role: Role
    users: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    sites: tuple[str, ...] | None = Field(default=None, min_length=1)

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if not (self.users or self.groups):
            raise ValueError("give `users` or `groups`")
        if self.sites and self.role == "administer":
            raise ValueError("monitoring covers every site, so 'administer' takes no `sites`")
        return self


class SessionLimits(Settings):
    idle_minutes: float = Field(default=30, gt=0)
    hours: float = Field(default=8, gt=0)


class CdsClient(Settings):
    """A health record system. Its public keys are a JWK Set, in the file `keys` or at `keys_url`."""

    issuer: str = Field(min_length=1)
    keys: File | None = None
    keys_url: Url | None = None

    @model_validator(mode="after")
    def _has_keys(self) -> Self:
        if (self.keys is None) == (self.keys_url is None):
            raise ValueError("give either `keys` or `keys_url`")
        return self


class Order(Settings):
    """One of the orders that carry out an action of the plan."""

    resource: Literal["MedicationRequest", "ServiceRequest"]
    system: str = Field(min_length=1)
    code: str = Field(min_length=1)
    display: str = Field(min_length=1)


class Cds(Settings):
    """`study` says how to read FHIR, where the served study does not. `prefetch` replaces a type's query."""

    clients: tuple[CdsClient, ...] = ()
    fhir_servers: tuple[Url, ...] = ()
    origins: tuple[Origin, ...] = ()
    study: File | None = None
    prefetch: dict[str, str] = Field(default_factory=dict)
    orders: dict[str, tuple[Order, ...]] = Field(default_factory=dict)


class Limits(Settings):
    body_bytes: int = Field(default=2**24, ge=1)
    nesting: int = Field(default=64, ge=1, le=200)
    requests_a_minute: int = Field(default=12_000, ge=1)


class ServiceSettings(Settings):
    """`url` is the address that callers use, where that is not this machine's."""

    url: Origin | None = None
    tls: Tls | None = None
    proxy: Proxy | None = None
    oidc: Oidc | None = None
    cds: Cds = Cds()
    limits: Limits = Limits()
    roles: tuple[Grant, ...] = ()
    sessions: SessionLimits = SessionLimits()

    @model_validator(mode="after")
    def _roles_have_holders(self) -> Self:
        if self.roles and not self.names_users:
            raise ValueError("[[roles]] needs named users: [oidc], or [proxy] with `user_header`")
        if any(each.groups for each in self.roles) and not (
            self.oidc or (self.proxy and self.proxy.groups_header)
        ):
            raise ValueError("`groups` under [[roles]] needs [oidc], or [proxy] with `groups_header`")
        return self

    @property
    def names_users(self) -> bool:
        return bool(self.oidc or (self.proxy and self.proxy.user_header))

    def check_exposure(self, host: str) -> None:
        """Refuse to be reached from other machines, directly or by proxy, by anyone unnamed or in the clear."""
        if is_loopback(host) and (self.url is None or is_loopback(urlsplit(self.url).hostname)):
            return
        needs = {
            "authentication ([oidc], [proxy] with `user_header`, or [[cds.clients]])": self.names_users
            or self.cds.clients,
            "TLS ([tls], or [proxy] with `tls = true`)": self.tls or (self.proxy and self.proxy.tls),
            "its https:// address (`url`)": self.url and self.url.startswith("https://"),
        }
        if lacking := [need for need, met in needs.items() if not met]:
            raise TreatwiseError(
                f"To be reached from other machines, the service needs {'; '.join(lacking)}.",
                "Set these in a file, and give it as --config.",
            )


def load_settings(path: Path | None) -> ServiceSettings:
    if path is None:
        return ServiceSettings()
    try:
        written = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        return ServiceSettings.model_validate(written, context=path.parent)
    except OSError as error:
        raise TreatwiseError(f"cannot be read ({error.strerror}).", "Check the path.", path) from None
    except ValidationError as error:
        faults = (
            f"'{'.'.join(map(str, each['loc']))}': " * bool(each["loc"])
            + f"{each['msg'].removeprefix('Value error, ')}."
            for each in error.errors()
        )
        raise TreatwiseError(next(faults), "Correct it, or leave it out.", path) from None
    except ValueError as error:
        raise TreatwiseError(f"is not valid TOML in UTF-8: {error}.", file=path) from None


def secret(variable: str, needed_for: str = "") -> str | None:
    """A secret that we check, from the environment. It must be too long to guess."""
    value = os.environ.get(variable, "").strip()
    if (value or needed_for) and len(value) < SHORTEST_SECRET:
        raise TreatwiseError(
            f"{variable} must hold at least {SHORTEST_SECRET} characters{needed_for}.",
            "Set it to random text.",
        )
    return value or None
