"""A name server on loopback, which gives every name the IPv4 addresses that it is told."""

import socket
import socketserver
import struct
import threading

HEADER_BYTES, TYPE_A, CLASS_IN = 12, 1, 1
ANSWER_FLAGS, QUESTION_NAME = 0x8580, 0xC00C  # The second points back to the name (RFC 1035).


class NameServer(socketserver.UDPServer):
    def __init__(self, *hosts):
        super().__init__(("127.0.0.1", 0), _Query)
        self.hosts = hosts
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def target(self, port):
        """Return the address by which gRPC asks this server, and no other."""
        return f"dns://127.0.0.1:{self.server_address[1]}/leafpool.test.:{port}"

    def server_close(self):
        self.shutdown()
        super().server_close()


class _Query(socketserver.BaseRequestHandler):
    def handle(self):
        query, sender = self.request
        question = query[HEADER_BYTES : query.index(0, HEADER_BYTES) + 5]
        hosts = self.server.hosts if question[-4:-2] == TYPE_A.to_bytes(2) else ()
        record = struct.pack("!HHHIH", QUESTION_NAME, TYPE_A, CLASS_IN, 0, 4)
        header = query[:2] + struct.pack("!5H", ANSWER_FLAGS, 1, len(hosts), 0, 0)
        answers = b"".join(record + socket.inet_aton(host) for host in hosts)
        sender.sendto(header + question + answers, self.client_address)
