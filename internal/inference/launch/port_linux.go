package launch

import (
	"errors"
	"net"
	"syscall"
)

// reservePort returns a free loopback port, which the kernel gives to nobody else
// until release is called: not in the minutes before a server binds it, nor
// while one restarts. Our socket is bound and never listens. A server binds
// beside it, as all of them set SO_REUSEADDR.
func reservePort() (port int, release func(), err error) {
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, nil, err
	}
	release = func() { _ = syscall.Close(fd) }
	// The option comes second, so that the port is one that no other such socket holds.
	err = errors.Join(
		syscall.Bind(fd, &syscall.SockaddrInet4{Addr: [4]byte(net.ParseIP(host).To4())}),
		syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1),
	)
	bound, nameErr := syscall.Getsockname(fd)
	address, ok := bound.(*syscall.SockaddrInet4)
	if err != nil || !ok {
		release()
		return 0, nil, errors.Join(err, nameErr)
	}
	beside, err := net.Listen("tcp", hostPort(address.Port))
	if err != nil { // a sandbox's kernel may not let a server bind beside us
		release()
		return address.Port, func() {}, nil //nolint:nilerr // the port is free, and only not reserved
	}
	return address.Port, release, beside.Close()
}
