"""Each test holds both ends of its connections."""

import contextlib
import os
import random
import select
import socket
import struct
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from kubeloop.machinery import KubeloopError
from kubeloop.testing import FaultProxy, eventually

FOREVER = 3600


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(30)
        yield listener


@pytest.fixture
def proxy(listener):
    with FaultProxy(listener.getsockname()[1]) as proxy:
        yield proxy


@pytest.fixture
def sockets():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def dial(proxy, sockets):
    return lambda: sockets.enter_context(socket.create_connection(("127.0.0.1", proxy.port), 30))


@pytest.fixture
def connect(dial, listener, sockets):
    def connect():
        client, server = dial(), sockets.enter_context(listener.accept()[0])
        server.settimeout(30)
        return client, server

    return connect


def passes(source, sink):
    source.sendall(b"x")
    return sink.recv(1) == b"x"


def quiet(*socks):
    return select.select(socks, [], [], 0.1)[0] == []


def read_all(sock):
    return b"".join(iter(lambda: sock.recv(1 << 16), b""))


def send_all(sock, data):
    sock.sendall(data)
    sock.shutdown(socket.SHUT_WR)


@pytest.mark.parametrize("delay", [0, 0.05])
def test_bytes_pass_both_ways_whole_and_in_order(proxy, connect, delay):
    proxy.delay(delay)
    client, server = connect()
    up, down = random.Random(1).randbytes(8 << 20), random.Random(2).randbytes(8 << 20)
    with ThreadPoolExecutor(3) as pool:
        pool.submit(send_all, client, up)
        pool.submit(send_all, server, down)
        at_server = pool.submit(read_all, server)
        assert (read_all(client) == down, at_server.result() == up) == (True, True)
    eventually(lambda: not proxy.connections())
    assert proxy.accepted == 1


def test_a_half_closed_connection_still_carries_the_reply(connect):
    client, server = connect()
    send_all(client, b"question")
    assert read_all(server) == b"question"
    assert passes(server, client)


def test_the_servers_reset_reaches_the_client(connect):
    client, server = connect()
    assert passes(client, server)
    server.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    server.close()
    with pytest.raises(ConnectionResetError):
        client.recv(1)


def test_a_dead_upstream_resets_the_client(listener, dial):
    listener.close()
    with pytest.raises(ConnectionResetError):
        dial().recv(1)


def test_a_reset_strikes_both_sides_and_spares_later_connections(proxy, connect):
    ends = connect()
    proxy.reset()
    assert not proxy.connections()
    for end in ends:
        with pytest.raises(ConnectionResetError):
            end.recv(1)
    assert passes(*connect())


def test_a_black_hole_is_for_good_and_hides_the_servers_end(proxy, connect):
    client, server = connect()
    proxy.black_hole()
    assert passes(*connect())
    proxy.heal()
    client.sendall(b"lost")
    server.sendall(b"lost")
    assert quiet(client, server)
    server.close()
    assert quiet(client)
    assert 1 in proxy.connections()
    client.close()
    eventually(lambda: 1 not in proxy.connections())


def test_a_black_hole_can_swallow_new_connections_until_healed(proxy, listener, dial, connect):
    proxy.black_hole(new=True)
    swallowed = dial()
    proxy.heal()
    swallowed.sendall(b"lost")
    assert quiet(swallowed, listener)
    assert passes(*connect())
    proxy.reset()
    with pytest.raises(ConnectionResetError):
        swallowed.recv(1)


def test_a_partition_resets_old_and_new_connections_until_healed(proxy, listener, dial, connect):
    client, _ = connect()
    proxy.partition()
    with pytest.raises(ConnectionResetError):
        client.recv(1)
    with pytest.raises(ConnectionResetError):
        dial().recv(1)
    assert quiet(listener)
    assert (proxy.accepted, len(proxy.connections())) == (2, 0)
    proxy.heal()
    assert passes(*connect())


def test_a_delayed_byte_arrives_no_earlier_than_asked(proxy, connect):
    client, server = connect()
    proxy.delay(0.2)
    sent = time.monotonic()
    assert passes(server, client)
    assert time.monotonic() - sent >= 0.2


def test_a_delay_holds_only_the_servers_bytes_and_does_not_slow_the_server(proxy, connect):
    proxy.delay(FOREVER)
    client, server = connect()
    send_all(server, bytes(32 << 20))  # far more than the kernel's buffers take
    assert passes(client, server)
    assert quiet(client)
    proxy.heal()
    assert len(read_all(client)) == 32 << 20


@pytest.mark.parametrize(
    "fault",
    [FaultProxy.black_hole, lambda proxy, only: proxy.delay(FOREVER, only=only)],
    ids=["black_hole", "delay"],
)
def test_an_aimed_fault_spares_the_other_connections(proxy, connect, fault):
    client, server = connect()
    target = proxy.connections()
    before = connect()
    fault(proxy, only=target)
    server.sendall(b"held")
    assert passes(*reversed(before))
    assert passes(*reversed(connect()))
    assert quiet(client)


def test_a_fault_aimed_at_nothing_strikes_nothing(proxy, connect):
    ends = connect()
    proxy.reset(only=[])
    assert passes(*ends)


def test_a_connection_is_open_as_soon_as_its_client_thinks_so(proxy, dial):
    for count in range(1, 30):
        dial()
        assert len(proxy.connections()) == count


def test_stopping_leaves_no_socket(listener):
    before = len(os.listdir("/dev/fd"))
    with FaultProxy(f"http://localhost:{listener.getsockname()[1]}/path") as proxy:
        client = socket.create_connection(("127.0.0.1", proxy.port), 30)
        assert len(proxy.connections()) == 1
    with client, pytest.raises(ConnectionResetError):
        client.recv(1)
    assert len(os.listdir("/dev/fd")) <= before
    assert proxy.url == f"http://127.0.0.1:{proxy.port}"
    with pytest.raises(KubeloopError, match="not running"):
        proxy.reset()


@pytest.mark.parametrize("upstream", [0, 70000, "", "6443", "localhost:6443", "https://a:b"])
def test_a_bad_upstream_is_refused_at_once(upstream):
    with pytest.raises(ValueError, match="neither a port"):
        FaultProxy(upstream)


@pytest.mark.parametrize("seconds", [-1, float("nan"), float("inf")])
def test_a_bad_delay_is_refused(proxy, seconds):
    with pytest.raises(ValueError, match="finite number of seconds"):
        proxy.delay(seconds)
