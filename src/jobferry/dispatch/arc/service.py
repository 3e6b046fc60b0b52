"""One ARC computing element, configured or discovered."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from msgspec import structs

from jobferry.grid.identity import Identity
from jobferry.grid.sources import cluster_in_arc_info
from jobferry.model.errors import ClusterError
from jobferry.model.search import GRID_URL_SCHEMES
from jobferry.sites.arc.client import Client
from jobferry.sites.arc.credentials import Credential, Proxy, find_credential
from jobferry.sites.settings import ClusterSettings
from jobferry.sites.site import DEFAULT_GRACE_S, Survey, as_configured


def _path(setting: str | None) -> Path | None:
    return Path(setting) if setting else None


class Service:
    def __init__(self, settings: ClusterSettings, tell: Callable[[str], None], configured: bool = True) -> None:
        self.settings, self.name, self.url = settings, settings.name, settings.url or ""
        self.grace_s = DEFAULT_GRACE_S if settings.grace is None else settings.grace
        self._tell, self._configured = tell, configured

    @cached_property
    def credential(self) -> Credential:
        """Raises ClusterError with the cause."""
        credential = find_credential(_path(self.settings.proxy), _path(self.settings.token_file))
        credential.check()
        if not self._configured and not isinstance(credential, Proxy):
            # Whoever gets a token can use it anywhere, and anyone may be listed in a directory.
            raise ClusterError(
                f"a bearer token goes only to clusters that you add: jobferry clusters add --url {self.url}"
            )
        return credential

    @cached_property
    def client(self) -> Client:
        return Client(self.url, self.credential, _path(self.settings.ca), self.settings.timeout)

    def survey(self, cache: str | None = None) -> Survey:
        identity = Identity(self.credential.subject, self.credential.vo)
        cluster = cluster_in_arc_info(self.client.info(), self.name, identity, self._tell)
        if cluster.error:
            raise ClusterError(cluster.error)
        cluster = structs.replace(
            cluster, name=self.name, system="arc", shares_files=False, arc_url=self.url, url_schemes=GRID_URL_SCHEMES
        )
        return Survey(as_configured(cluster, self.settings))
