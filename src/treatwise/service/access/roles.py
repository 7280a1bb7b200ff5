"""What a caller may do, and for the patients of which sites."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import get_args

from treatwise.service.refusals import Refusal
from treatwise.service.settings import Grant, Role
from treatwise.study.names import category_key

Sites = frozenset[str] | None
"""None is every site, and patients who have none."""
_ROLES: tuple[Role, ...] = get_args(Role)


@dataclass(frozen=True)
class User:
    """`roles` has each role that they hold, with the sites at which they hold it."""

    name: str
    roles: Mapping[Role, Sites]

    @classmethod
    def of(cls, name: str, groups: Collection[str] = (), grants: Sequence[Grant] = ()) -> "User":
        """With no grants at all, everyone may do everything. A role includes those before it."""
        roles: dict[Role, Sites] = {} if grants else dict.fromkeys(_ROLES)
        for grant in grants:
            if name in grant.users or not set(groups).isdisjoint(grant.groups):
                for role in _ROLES[: _ROLES.index(grant.role) + 1]:
                    held = roles.get(role, frozenset())
                    everywhere = held is None or grant.sites is None
                    sites = (*(held or ()), *map(category_key, grant.sites or ()))
                    roles[role] = None if everywhere else frozenset(sites)
        return cls(name, roles)

    def sites(self, role: Role) -> Sites:
        """Where they hold `role`. It is a 403 if that is nowhere."""
        if role not in self.roles:
            raise Refusal(
                403, f"This needs the role '{role}', which you do not have.", "Ask whoever runs the service."
            )
        return self.roles[role]
