import socket


def connect(host, port):
    return socket.create_connection((host, port))


def read_all(stream):
    with stream, stream.makefile("rb") as reader:
        return reader.read()


def exchange(host, port, message=b""):
    """Half-closes after the message. Returns the reply, or None if the connection fails."""
    try:
        stream = connect(host, port)
        stream.sendall(message)
        stream.shutdown(socket.SHUT_WR)
        return read_all(stream)
    except OSError:
        return None


def is_refused(host, port):
    """A refusal is an answer, so a connection that times out fails the test."""
    try:
        connect(host, port).close()
    except ConnectionRefusedError:
        return True
    return False


def resolves(name):
    try:
        return bool(socket.getaddrinfo(name, None, socket.AF_INET))
    except socket.gaierror:
        return False


def datagram(host, port, payload):
    """The reply, or None if the datagram is refused."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
        sender.connect((host, port))
        sender.send(payload)
        try:
            return sender.recv(65536)
        except OSError:
            return None


