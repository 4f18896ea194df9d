package testenv

import (
	"fmt"
	"math/rand/v2"
	"net"
	"sync/atomic"
	"testing"
)

var firstPort, portsTaken = rand.IntN(10000), atomic.Int32{}

// FreePort returns a loopback port for a server that starts later. It is below
// the ports that the system hands out, so no connection takes it meanwhile.
func FreePort(t testing.TB) int {
	t.Helper()
	for range 100 {
		port := 20000 + (firstPort+int(portsTaken.Add(1)))%10000
		if l, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port)); err == nil {
			l.Close()
			return port
		}
	}
	t.Fatal("no port is free")
	return 0
}
