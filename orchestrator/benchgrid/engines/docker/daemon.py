"""Talks to the Docker daemon: the connection, its errors, and the moving of images to and from a registry."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import docker
from docker.context import ContextAPI
from docker.errors import APIError, DockerException, NotFound

from benchgrid.cancel import Cancel
from benchgrid.errors import EngineError

LABEL = "org.benchgrid"
_DEFAULT_ADDRESS = "unix:///var/run/docker.sock"


def address() -> str:
    """Returns the address that the `docker` command would connect to."""
    given = os.environ.get("DOCKER_HOST")
    if given:
        return given
    with contextlib.suppress(DockerException, OSError, ValueError):
        context = ContextAPI.get_context(os.environ.get("DOCKER_CONTEXT"))
        if context and context.name != "default":
            return str(context.Host)
    return _DEFAULT_ADDRESS


def client_env() -> dict[str, str]:
    """Returns an environment that sends Docker's own tools to the same daemon."""
    env = {name: value for name, value in os.environ.items() if name != "DOCKER_CONTEXT"}
    return {**env, "DOCKER_HOST": address()}


def connect(timeout: int = 600) -> docker.APIClient:
    """Returns a client of the daemon. Raises EngineError with a remedy if the daemon cannot be used."""
    try:
        # Asking for the version is the test of whether the daemon answers, so that gets a short wait.
        client = docker.from_env(environment=client_env(), timeout=10, use_ssh_client=True).api
    except (DockerException, OSError) as error:
        problem, remedy = "does not answer", "start Docker"
        if "Permission denied" in str(error):
            problem, remedy = "refuses this user", "join the `docker` group"
        raise EngineError(f"the Docker daemon at {address()} {problem}. For containers, {remedy}.") from error
    client.timeout = timeout
    return client


def refuse_podman(client: docker.APIClient) -> None:
    """Raises EngineError if Podman answers in Docker's place."""
    with attempting("describe itself"):
        components = client.version().get("Components") or []
    if any("Podman" in component["Name"] for component in components):
        raise EngineError(
            f"the daemon at {address()} is Podman, whose API lacks the BuildKit that images are built with. "
            "Use Docker, or `--engine local`."
        )


@contextlib.contextmanager
def attempting(what: str) -> Iterator[None]:
    """Turns the SDK's errors in the block into an EngineError which says that Docker could not do `what`.

    The errors of the SDK's HTTP library are all OSErrors.
    """
    try:
        yield
    except APIError as error:
        raise EngineError(f"Docker could not {what}: {error.explanation or error}") from error
    except (DockerException, OSError) as error:
        raise EngineError(f"the Docker daemon went away, and could not {what}. Start it again.") from error


def image_id(client: docker.APIClient, reference: str) -> str | None:
    """Returns the id of an image, or None if the daemon lacks it."""
    with attempting(f"look for {reference}"):
        try:
            return str(client.inspect_image(reference)["Id"])
        except NotFound:
            return None


def images_with(client: docker.APIClient, label: str, value: str) -> list[dict[str, Any]]:
    """Returns the images that have a label, as the daemon lists them."""
    with attempting("list its images"):
        return list(client.images(filters={"label": f"{label}={value}"}))


def key_of(tag: str) -> str:
    """Returns the part of one of our tags that identifies the image, whatever name a matrix gave it."""
    return tag.rpartition(":")[2]


def pull(client: docker.APIClient, reference: str, cancel: Cancel) -> None:
    with attempting(f"pull {reference}"):
        _follow(f"pull {reference}", client.pull(reference, stream=True, decode=True), cancel)


def fetch(client: docker.APIClient, registry: str, tag: str, cancel: Cancel) -> bool:
    """Pulls an image that another machine has built. Returns False if the registry does not have it."""
    remote = f"{registry}/{tag}"
    try:
        pull(client, remote, cancel)
    except EngineError as error:
        if isinstance(error.__cause__, APIError) and error.__cause__.status_code == 404:
            return False
        raise
    with attempting(f"tag {remote}"):
        _tag(client, remote, tag)
        client.remove_image(remote)
    return True


def publish(client: docker.APIClient, registry: str, tag: str, cancel: Cancel) -> None:
    """Pushes a local image to a registry, under the same tag."""
    remote = f"{registry}/{tag}"
    with attempting(f"push {remote}"):
        _tag(client, tag, remote)
        try:
            _follow(f"push {remote}", client.push(remote, stream=True, decode=True), cancel)
        finally:
            client.remove_image(remote)


def _tag(client: docker.APIClient, image: str, reference: str) -> None:
    repository, _, tag = reference.rpartition(":")
    client.tag(image, repository, tag)


def _follow(what: str, progress: Iterable[Mapping[str, Any]], cancel: Cancel) -> None:
    for step in progress:
        cancel.check()
        if "errorDetail" in step:
            raise EngineError(f"Docker could not {what}: {step['errorDetail'].get('message', '')}")
