"""Finds and removes what benchgrid has left on a Docker daemon."""

import functools
from collections.abc import Sequence
from typing import Any

import docker
from docker.errors import APIError

from benchgrid.engines.building import lease_file
from benchgrid.engines.cleaning import Removable
from benchgrid.engines.docker import container, daemon
from benchgrid.files import BusyError

BUILDING = "docker-builds"
"""The lease that every build holds on BuildKit's cache."""


def docker_items() -> list[Removable]:
    """Removes abandoned containers, and returns the images and the build cache that `clean` can remove."""
    client = daemon.connect()
    container.sweep(client)
    items = []
    for image in daemon.images_with(client, daemon.LABEL, "image"):
        for tag in image.get("RepoTags") or []:
            # An image that a user built on one of ours has our label too, but not our name.
            if tag.startswith("benchgrid-"):
                remove = functools.partial(_remove, client, tag)
                items.append(Removable(f"image {tag}", image["Size"], remove, lease_file(daemon.key_of(tag))))
    with daemon.attempting("list its build cache"):
        cache = build_cache(client)
    # Each of our build steps names the installer, which lives in /benchgrid.
    records = [record for record in cache if "/benchgrid/" in (record.get("Description") or "")]
    if records:
        size = sum(record["Size"] for record in records if not record["Shared"])
        prune = functools.partial(_prune, client, [record["ID"] for record in records])
        items.append(Removable("build cache", size, prune, lease_file(BUILDING), is_litter=True))
    return items


def build_cache(client: docker.APIClient) -> list[dict[str, Any]]:
    """Returns the records of BuildKit's cache.

    From API 1.52 they have a new place, and come only with `verbose`, which the SDK's `df` cannot ask for.
    """
    address = f"{client.base_url}/v{client.api_version}/system/df"
    response = client.get(address, params={"verbose": "1"}, timeout=client.timeout)
    response.raise_for_status()
    usage = response.json()
    return list(usage.get("BuildCacheUsage", {}).get("Items") or usage.get("BuildCache") or [])


def _remove(client: docker.APIClient, tag: str) -> None:
    with daemon.attempting(f"remove {tag}"):
        try:
            client.remove_image(tag)
        except APIError as error:
            if error.status_code == 409:  # A container uses it.
                raise BusyError(tag) from error
            if error.status_code != 404:
                raise


def _prune(client: docker.APIClient, ids: Sequence[str]) -> None:
    """Removes records from BuildKit's cache.

    A record can go only after those that were built on it, so this takes several passes.
    """
    with daemon.attempting("prune its build cache"):
        remaining = set(ids)
        while remaining:
            gone: set[str] = set()
            for id in remaining:
                answer = client.prune_builds(filters={"id": id}, all=True)  # type: ignore[arg-type]
                gone.update(answer.get("CachesDeleted") or [])
            if remaining.isdisjoint(gone):
                return
            remaining -= gone
