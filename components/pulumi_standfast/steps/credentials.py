"""Makes a cluster's keys once, and keeps them as secrets."""

from typing import Any

from pulumi_standfast import certificates
from pulumi_standfast.credentials import Credentials
from pulumi_standfast.steps.resource import Props, Provider, Resource


class CredentialsProvider(Provider):
    def make(self, props: Props) -> dict[str, Any]:
        return {"credentials": certificates.new_credentials(props["uid"]).dump()}


class ClusterCredentials(Resource, module="standfast", name="Credentials"):
    provider = CredentialsProvider
    secret_results = ("credentials",)


class ClientProvider(Provider):
    def make(self, props: Props) -> dict[str, Any]:
        authority = Credentials.load(props["credentials"]).authority
        pair = certificates.issue(authority, props["client"])
        return {"ca": authority.certificate, "certificate": pair.certificate, "key": pair.key}


class ClientCertificate(Resource, module="standfast", name="ClientCertificate"):
    provider = ClientProvider
    secret_results = ("ca", "certificate", "key")
