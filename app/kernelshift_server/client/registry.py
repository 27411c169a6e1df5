"""Versions and aliases. A `ref` is `name` (its production version), `name:3` or `name@alias`."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any

from kernelshift_server.client import payloads
from kernelshift_server.client.connection import path_of
from kernelshift_server.client.datasets import naming
from kernelshift_server.client.replies import AliasMove, Model, ShadowCount, Version
from kernelshift_server.client.session import Session

PRODUCTION = "production"


class RegistryCalls(Session):
    def models(self) -> Iterator[Model]:
        return map(Model.from_json, self._pages("/v1/models"))

    def versions(self, model: str) -> Iterator[Version]:
        """Newest first."""
        return map(Version.from_json, self._pages(path_of("models", model, "versions")))

    def version(self, ref: str) -> Version:
        return Version.from_json(self._call("GET", path_of("models", ref)))

    def promote(self, ref: str, *, alias: str = PRODUCTION, force: bool = False) -> Version:
        """Point an alias at a version. `force` allows other columns or classes in production."""
        version = self.version(ref)
        path = path_of("models", version.model, "aliases", alias)
        return Version.from_json(
            self._call("PUT", path, json={"version": version.version, "force": force})
        )

    def roll_back(self, model: str, *, alias: str = PRODUCTION, force: bool = False) -> Version:
        path = path_of("models", model, "aliases", alias, "rollback")
        return Version.from_json(self._call("POST", path, params={"force": force}))

    def delete_alias(self, model: str, alias: str) -> None:
        self._call("DELETE", path_of("models", model, "aliases", alias))

    def history(self, model: str, alias: str | None = None) -> Iterator[AliasMove]:
        """Who moved which alias when, newest first."""
        moves = self._pages(path_of("models", model, "history"), alias=alias)
        return map(AliasMove.from_json, moves)

    def shadow_counts(self, model: str) -> Iterator[ShadowCount]:
        """How often each shadow version's answers differed from production's."""
        return map(ShadowCount.from_json, self._pages(path_of("models", model, "shadow")))

    def annotate(
        self,
        ref: str,
        *,
        tags: Mapping[str, str | None] | None = None,
        description: str | None = None,
    ) -> Version:
        """Set these tags and keep the others; None removes one."""
        change = {"tags": dict(tags or {}), "description": description}
        return Version.from_json(self._call("PATCH", path_of("models", ref), json=change))

    def delete_version(self, ref: str) -> None:
        self._call("DELETE", path_of("models", ref))

    def download(self, ref: str, file: IO[bytes]) -> None:
        """Write the model file, which `kernelshift.load` reads."""
        self._save("GET", path_of("models", ref, "artifact"), file)

    def register(
        self, model: str, file: str | Path, *, promote: bool = False, force: bool = False
    ) -> Version:
        """Add a file that `kernelshift.save` wrote as a new version."""
        with payloads.as_file(file) as files, naming(file):
            path = path_of("models", model, "versions")
            return Version.from_json(
                self._call("POST", path, files=files, params={"promote": promote, "force": force})
            )

    def derive(
        self,
        ref: str,
        *,
        positive: bool | float | str | None = None,
        threshold: float | None = None,
        target_recall: float | None = None,
        target_proportions: Mapping[Any, float] | None = None,
        promote: bool = False,
        force: bool = False,
    ) -> Version:
        """A new version with another threshold or new class shares, without training."""
        request = {
            "positive": positive,
            "threshold": threshold,
            "target_recall": target_recall,
            "target_proportions": None if target_proportions is None else dict(target_proportions),
            "promote": promote,
            "force": force,
        }
        return Version.from_json(self._call("POST", path_of("models", ref, "derive"), json=request))

    def worth_labelling(self, ref: str) -> list[dict[str, Any]]:
        """The target rows whose labels would help most, each as `{position, identifiers}`.

        Positions count from 0. Identifiers need the scope `data`.
        """
        report = self.version(ref).report
        named = report.get("worth_labelling_identifiers", {})
        return [
            {"position": row, "identifiers": {name: cells[i] for name, cells in named.items()}}
            for i, row in enumerate(report.get("worth_labelling", ()))
        ]
