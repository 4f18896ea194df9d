package simtest

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/memroll/memroll/internal/inference/client"
)

// piped has the listeners of [InMemory] by address.
var (
	piped    sync.Map
	lastPort atomic.Int32
)

func init() {
	dial := client.Dial
	client.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		if l, ok := piped.Load(address); ok {
			return l.(*pipes).dial()
		}
		return dial(ctx, network, address)
	}
}

// Simulated runs a test in simulated time, where it can use no socket and start
// no process. It must not run beside another test: Arrow pools its zstd decoders,
// whose channels are of no use outside the test that made them.
func Simulated(t *testing.T, test func(*testing.T)) {
	// Two collections empty a pool. They are deferred, as a failed test does not return.
	defer runtime.GC()
	defer runtime.GC()
	// Simulated timers share one context of the race detector, which aborts if two fire at once (golang/go#78156).
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	synctest.Test(t, func(t *testing.T) {
		t.Cleanup(func() { time.Sleep(time.Second) }) // for loops that poll to see the end
		test(t)
	})
}

// InMemory serves h until the test ends, at a URL that only this process's [client] reaches.
func InMemory(t testing.TB, h http.Handler) string {
	life, end := context.WithCancel(context.Background())
	l := &pipes{&net.TCPAddr{IP: net.IPv4(127, 0, 0, 99), Port: int(lastPort.Add(1))}, make(chan net.Conn), life, end}
	piped.Store(l.address.String(), l)
	server := &httptest.Server{Listener: l, Config: &http.Server{Handler: h}}
	server.Start()
	t.Cleanup(server.Close)
	return server.URL
}

// pipes is a [net.Listener] with no socket.
type pipes struct {
	address net.Addr
	conns   chan net.Conn
	life    context.Context
	end     context.CancelFunc
}

func (l *pipes) Addr() net.Addr { return l.address }

func (l *pipes) dial() (net.Conn, error) {
	near, far := net.Pipe()
	select {
	case l.conns <- far:
		return near, nil
	case <-l.life.Done():
		return nil, net.ErrClosed
	}
}

func (l *pipes) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.life.Done():
		return nil, net.ErrClosed
	}
}

func (l *pipes) Close() error {
	l.end()
	return nil
}
