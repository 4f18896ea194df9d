//go:build !linux

package launch

import "net"

// reservePort returns a loopback port that is free now. Only Linux can keep it so.
func reservePort() (port int, release func(), err error) {
	l, err := net.Listen("tcp", hostPort(0))
	if err != nil {
		return 0, nil, err
	}
	return l.Addr().(*net.TCPAddr).Port, func() {}, l.Close()
}
