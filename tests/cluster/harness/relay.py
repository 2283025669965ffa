"""Stands in front of one of the test's agents on loopback, and keeps what is sent to it."""

import contextlib
import selectors
import socket
import threading


class Relay:
    """For an agent that has not started, and will advertise the relay's address."""

    def __init__(self, agent):
        self.datagrams = []
        self.streams = []  # for each connection, all that its caller sent
        self._target = (agent.host, agent.port)
        self._selector = selectors.DefaultSelector()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._serve)
        here = (agent.host, agent.cluster.port())
        self.address = "%s:%d" % here
        agent.options += ["--advertise", self.address]
        udp = socket.socket(type=socket.SOCK_DGRAM)
        udp.bind(here)
        self._watch(udp, self._pass_datagram)
        self._watch(socket.create_server(here), self._accept)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stopping.set()
        self._thread.join()
        for key in list(self._selector.get_map().values()):
            key.fileobj.close()
        self._selector.close()

    def _watch(self, end, handler):
        self._selector.register(end, selectors.EVENT_READ, handler)

    def _serve(self):
        while not self._stopping.is_set():
            for key, _ in self._selector.select(0.1):
                if key.fileobj.fileno() >= 0:
                    with contextlib.suppress(ConnectionError):
                        key.data(key.fileobj)

    def _pass_datagram(self, udp):
        self.datagrams.append(udp.recv(65536))
        udp.sendto(self.datagrams[-1], self._target)

    def _accept(self, listener):
        caller, _ = listener.accept()
        agent = socket.create_connection(self._target)
        sent = bytearray()
        self.streams.append(sent)
        self._watch(caller, lambda _: self._pass_bytes(caller, agent, sent))
        self._watch(agent, lambda _: self._pass_bytes(agent, caller, bytearray()))

    def _pass_bytes(self, source, sink, kept):
        with contextlib.suppress(ConnectionError):
            if data := source.recv(65536):
                kept += data
                sink.sendall(data)
                return
        for end in (source, sink):
            self._selector.unregister(end)
            end.close()
