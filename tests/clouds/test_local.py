import socket

import pytest

from pulumi_standfast.clouds.local import ports
from standfast import BadInputError
from tests.support.project import Project


def test_a_reserved_port_is_not_given_out_again_while_nothing_listens_on_it(offline):
    (port,) = ports.reserve_any(offline / "one", 1)
    assert not ports.reserve(offline / "two", port)
    ports.release(offline / "one")
    assert ports.reserve(offline / "two", port)


def test_a_port_that_something_else_listens_on_is_not_given_out(offline):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert not ports.reserve(offline / "one", taken.getsockname()[1])


def test_two_projects_with_the_same_names_do_not_collide(project, tmp_path):
    twin = Project.create(tmp_path / "twin", project.home)
    assert project.up(count=1).clusters[0].endpoint != twin.up(count=1).clusters[0].endpoint
    writer = project.written()
    twin.driver().destroy()
    assert writer.lost() == set()
    project.converged(1)


def test_the_load_balancer_takes_the_port_that_is_asked_for(project):
    project.up(count=1)
    writer = project.written()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(BadInputError, match=f"load_balancer.port: {port} is taken"):
            project.up(load_balancer={"port": port})
    (port,) = ports.reserve_any(project.home / "free", 1)
    ports.release(project.home / "free")
    endpoint = project.up(load_balancer={"port": port}).cluster("main").endpoint
    assert (endpoint, writer.lost(endpoint)) == (f"https://127.0.0.1:{port}", set())
    assert project.converged(1) == ["main-1"]
