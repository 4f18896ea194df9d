package simvllm

import (
	"net"
	"net/http"
	"strconv"
	"time"
)

// A Fault is something that goes wrong with one call.
type Fault int

const (
	NoFault Fault = iota

	// These refuse a call before it has any effect.
	Status500
	Status429
	Status400
	Hang // until the client gives up

	// These let a call take effect, and then lose its reply.
	Reset
	CutJSON // a 200 with half of its body

	// HalfLoad fails a reload or a patch part-way, which leaves the weights unusable.
	HalfLoad

	// Abort spoils a completion or a chat, and the rest only a completion.
	Abort
	NoIDs
	NoLogprobs
	LengthMismatch
	WrongEcho
)

// inject picks the call's fault, and returns the reply if the call ends there.
func (s *Server) inject(x *exchange, c Call) (answer reply, ended bool) {
	if s.o.Fault != nil {
		x.fault = s.o.Fault(c)
	}
	switch x.fault {
	case Status500:
		return refuse(http.StatusInternalServerError, nil, "injected fault"), true
	case Status429:
		return refuse(http.StatusTooManyRequests, nil, "injected fault"), true
	case Status400:
		return refuse(http.StatusBadRequest, nil, "injected fault"), true
	case Hang:
		<-x.Context().Done()
		return reply{}, true
	}
	return reply{}, false
}

// delay waits out the call's latency, and reports whether the client is still there.
func (s *Server) delay(x *exchange, c Call) bool {
	if s.o.Latency == nil {
		return true
	}
	timer := time.NewTimer(s.o.Latency(c))
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-x.Context().Done():
		return false
	}
}

// deliver writes a reply. The zero reply drops the connection.
func deliver(w http.ResponseWriter, answer reply, fault Fault) {
	if fault == Reset || answer.status == 0 {
		conn, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			panic(http.ErrAbortHandler)
		}
		if tcp, ok := conn.(*net.TCPConn); ok {
			_ = tcp.SetLinger(0) // a reset, not an orderly close
		}
		_ = conn.Close()
		return
	}
	if fault == CutJSON {
		answer.body = answer.body[:len(answer.body)/2]
	}
	if len(answer.body) > 0 && !answer.plain {
		w.Header().Set("Content-Type", "application/json")
	}
	w.Header().Set("Content-Length", strconv.Itoa(len(answer.body)))
	w.WriteHeader(answer.status)
	_, _ = w.Write(answer.body)
}
