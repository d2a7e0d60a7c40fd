import socket
from contextlib import closing

from gpuweave.sandbox.ports import HOST, PortClaims


def test_a_claimed_port_is_refused_to_others_until_it_is_released():
    with closing(PortClaims()) as first, closing(PortClaims()) as second:
        port = first.take()
        assert not second.claim(port)
        first.close()
        assert second.claim(port)


def test_a_port_in_use_is_not_claimed():
    with socket.create_server((HOST, 0)) as server, closing(PortClaims()) as claims:
        assert not claims.claim(server.getsockname()[1])
