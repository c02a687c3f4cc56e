"""The BuildKit inside the tests' own engine, offered on loopback as if it were a separate builder."""

import contextlib
import socket
import socketserver
import threading

_UPGRADE = b"POST /grpc HTTP/1.1\r\nHost: docker\r\nConnection: Upgrade\r\nUpgrade: h2c\r\nContent-Length: 0\r\n\r\n"


def _pump(source, sink):
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 16):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)


@contextlib.contextmanager
def buildkit_address(engine):
    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.socket(socket.AF_UNIX) as daemon:
                daemon.connect(engine.env["DOCKER_HOST"].removeprefix("unix://"))
                daemon.sendall(_UPGRADE)
                head = b""
                while not head.endswith(b"\r\n\r\n") and (byte := daemon.recv(1)):
                    head += byte
                threading.Thread(target=_pump, args=(self.request, daemon), daemon=True).start()
                _pump(daemon, self.request)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"tcp://127.0.0.1:{server.server_address[1]}"
        server.shutdown()
