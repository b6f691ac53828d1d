"""Makes a cluster's keys once, and keeps them as secrets."""

from typing import Any

from pulumi_standfast import certificates
from pulumi_standfast.credentials import Credentials
from pulumi_standfast.steps.resource import Props, Provider, Resource


class CredentialsProvider(Provider):
    def make(self, props: Props) -> dict[str, Any]:
        return self.remake({"credentials": certificates.new_credentials(props["uid"]).dump()}, props)

    def differs(self, olds: Props, news: Props) -> bool:
        return bool(news["with_recovery_key"] and not Credentials.load(olds["credentials"]).recovery_key)

    def remake(self, olds: Props, news: Props) -> dict[str, Any]:
        credentials = Credentials.load(olds["credentials"])
        if self.differs(olds, news):
            credentials = credentials.but(recovery_key=certificates.new_recovery_key())
        return {"credentials": credentials.dump()}


class ClusterCredentials(Resource, module="standfast", name="Credentials"):
    provider = CredentialsProvider
    secret_results = ("credentials",)


class ClientProvider(Provider):
    def make(self, props: Props) -> dict[str, Any]:
        authority = Credentials.load(props["credentials"]).authority
        pair = certificates.issue(authority, props["client"])
        return {"certificate": pair.certificate, "key": pair.key}


class ClientCertificate(Resource, module="standfast", name="ClientCertificate"):
    provider = ClientProvider
    secret_results = ("certificate", "key")
