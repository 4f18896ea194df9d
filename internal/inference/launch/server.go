package launch

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/memroll/memroll/internal/platform/child"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/notify"
)

const host = "127.0.0.1"

func hostPort(port int) string { return net.JoinHostPort(host, strconv.Itoa(port)) }

// A Server describes one process of a [Group].
type Server struct {
	// Name is that of its log, such as policy-0.
	Name string
	// Alone says that it shares a GPU with the others, and must not load beside them.
	Alone bool
	// Command returns a new process that will listen on loopback, at port.
	Command func(port int) *exec.Cmd
}

// server is a Server at work. One goroutine at a time loads, watches or closes it.
type server struct {
	Server
	o           *Options
	port        int
	url         string
	releasePort func()
	log         *os.File
	process     *child.Process  // the last that was started
	uptime      time.Duration   // of the processes that have ended
	deaths      []time.Duration // the uptime at each

	mu      sync.Mutex
	running *running // nil while it loads
	last    string   // the process's last line
	raised  []string // and its latest that name an exception
}

// running is a process that has loaded.
type running struct {
	*child.Process
	ready time.Time
	// working ends with the process, or earlier with the cause for which it is ended.
	working context.Context
	end     context.CancelCauseFunc
}

func newServer(described Server, logPath string, o *Options) (s *server, err error) {
	s = &server{Server: described, o: o}
	s.port, s.releasePort, err = reservePort()
	if err != nil {
		return nil, fmt.Errorf("no port for the server %s: %w", s.Name, err)
	}
	s.url = "http://" + hostPort(s.port)
	s.log, err = os.OpenFile(logPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		s.releasePort()
		return nil, fault.Inputf("cannot write the log of the server %s: %w", s.Name, err)
	}
	return s, nil
}

func (s *server) close() {
	if s.process != nil {
		s.process.Stop()
	}
	s.releasePort()
	_ = s.log.Close()
}

// portTaken matches the words of the C library, and of PyTorch's and SGLang's own checks.
var portTaken = regexp.MustCompile(`(?i)(address|port).* already in use|EADDRINUSE`)

// loadFirst is load at the start of a command. A failure then is most likely in the
// settings, and is not retried. But servers choose further ports for themselves,
// and two that start together may choose the same.
func (s *server) loadFirst(ctx context.Context) error {
	for {
		err := s.load(ctx)
		f, ok := errors.AsType[*failure](err)
		// The cause of a context that has ended may be the failure of another server.
		if !ok || ctx.Err() != nil || len(s.deaths) > s.o.Restarts || !slices.ContainsFunc(f.lines, portTaken.MatchString) {
			return err
		}
		s.o.Log.Warn(fmt.Sprintf("the server %s found a port in use, and starts again", s.Name))
	}
}

// load starts a process, and returns once it answers.
func (s *server) load(ctx context.Context) error {
	began, cmd := time.Now(), s.Command(s.port)
	s.mu.Lock()
	s.running, s.last, s.raised = nil, "", nil
	s.mu.Unlock()
	fmt.Fprintf(s.log, "--- %s: %s\n", began.Format(time.RFC3339), describe(cmd))
	process, err := child.StartGuarded("the server "+s.Name, s.record, cmd)
	if err != nil {
		return s.died(err)
	}
	s.process = process

	waiting, cancel := context.WithTimeout(ctx, s.o.StartTimeout)
	defer cancel()
	defer context.AfterFunc(process.Life, cancel)()
	for range notify.Ticks(waiting, 100*time.Millisecond) {
		if s.answers(waiting) {
			working, end := context.WithCancelCause(process.Life)
			s.mu.Lock()
			s.running = &running{process, time.Now(), working, end}
			s.mu.Unlock()
			s.o.Log.Info(fmt.Sprintf("the server %s is ready at %s after %v", s.Name, s.url, time.Since(began).Round(time.Second)))
			return nil
		}
	}
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case process.Life.Err() != nil:
		return s.died(process.Death())
	}
	lines := process.Lines()
	process.Stop()
	return s.died(&child.Death{Summary: fmt.Sprintf("the server %s was not ready after %v (launch.start_timeout)", s.Name, s.o.StartTimeout), Lines: lines})
}

// direct uses no proxy, and keeps no connection.
var direct = http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: time.Minute}

func (s *server) answers(ctx context.Context) bool {
	request, _ := http.NewRequestWithContext(ctx, http.MethodGet, s.url+"/health", nil) // the address is our own
	response, err := direct.Do(request)
	if err != nil {
		return false
	}
	response.Body.Close()
	return response.StatusCode < http.StatusInternalServerError
}

// exception matches the last line of a Python traceback, behind any prefix of a log.
var exception = regexp.MustCompile(`\w(Error|Exception): `)

func (s *server) record(line string) {
	fmt.Fprintln(s.log, line) // a full disk must not stop the server
	s.mu.Lock()
	defer s.mu.Unlock()
	s.last = line
	if exception.MatchString(line) {
		s.raised = append(s.raised[max(0, len(s.raised)-4):], line)
	}
}

func (s *server) state() (up bool, lastLine string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.running != nil, s.last
}

// A failure is the death of a server, with the lines that may explain it.
type failure struct {
	message string
	lines   []string
}

func (f *failure) Error() string { return f.message }

// died counts a death and describes it. vLLM ends with a long traceback that only
// points to an earlier one, so the exceptions before the last lines are shown too.
func (s *server) died(cause error) error {
	s.deaths = append(s.deaths, s.uptime)
	death, ok := errors.AsType[*child.Death](cause)
	if !ok {
		return cause
	}
	fmt.Fprintf(s.log, "--- %s: %s\n", time.Now().Format(time.RFC3339), death.Summary)
	s.mu.Lock()
	earlier := slices.DeleteFunc(slices.Clone(s.raised), func(line string) bool { return slices.Contains(death.Lines, line) })
	s.mu.Unlock()
	f := &failure{message: fmt.Sprintf("%s; see %s", death.Summary, s.log.Name()), lines: append(earlier, death.Lines...)}
	if len(f.lines) > 0 {
		f.message += fmt.Sprintf(", whose last line is: %.500s", f.lines[len(f.lines)-1])
	}
	if fault.IsInput(cause) {
		return fault.Input(f)
	}
	return f
}

// describe returns a command line, with the variables that were set for it, but for keys and the long PATH.
func describe(cmd *exec.Cmd) string {
	inherited := os.Environ()
	own := slices.DeleteFunc(slices.Clone(cmd.Env), func(v string) bool {
		return slices.Contains(inherited, v) || strings.Contains(v, "_KEY=") || strings.HasPrefix(v, "PATH=")
	})
	return strings.Join(append(own, cmd.Args...), " ")
}
