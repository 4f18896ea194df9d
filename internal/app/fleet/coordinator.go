package fleet

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference/replicas"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/listen"
	"github.com/memroll/memroll/internal/platform/notify"
	"github.com/memroll/memroll/internal/platform/timeuse"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/internal/wire"
)

// Options describe a coordinator's run.
type Options struct {
	Spec *wire.Spec
	// Pool leads those of the workers.
	Pool *replicas.Pool
	// Web serves the workers' calls. It may be nil.
	Web   env.Tools
	Clock *timeuse.Clock
	Log   *slog.Logger
	// Training says that the weights will change.
	Training bool
	// Progress is shown by `rollout status`.
	Progress func() runfolder.Progress
}

// Coordinator hands groups to workers. It is a runner's source.
type Coordinator struct {
	Options
	config *config.Config

	server    *embedded // nil with an existing cluster
	conn      *connection
	session   string
	setup     []byte
	restoring atomic.Bool

	life       context.Context
	end        context.CancelFunc
	background sync.WaitGroup
	collecting chan struct{} // bounds the groups being decoded

	mu notify.Mutex
	leaseTable
}

// Coordinate opens the fleet that the run's settings name. It must be closed.
func Coordinate(ctx context.Context, o Options) (_ *Coordinator, err error) {
	c := &Coordinator{Options: o, config: &o.Spec.Config, session: rand.Text()[:12], collecting: make(chan struct{}, 4)}
	c.leaseTable = leaseTable{jobs: map[*job]struct{}{}, workers: map[string]*workerState{}, suspected: make([]time.Time, len(c.Spec.PolicyURLs))}
	c.life, c.end = context.WithCancel(context.Background())
	defer func() {
		if err != nil {
			c.Close(false)
		}
	}()
	c.setup, err = o.Spec.WorkerSetup()
	if err != nil {
		return nil, err
	}
	if err := c.connect(ctx); err != nil {
		return nil, err
	}
	for subject, handle := range map[string]nats.MsgHandler{heartbeatSubject: c.onHeartbeat, callSubject: c.onCall} {
		if _, err := c.conn.nats.Subscribe(c.conn.subject(subject), handle); err != nil {
			return nil, err
		}
	}
	c.Pool.Lead(c.awaitDrained)
	c.background.Go(c.watchWorkers)
	c.background.Go(c.watchReplicas)
	c.ping("")
	c.Log.Info("the fleet is up; join it with: rollout worker --fleet " + c.joinFlags())
	c.warn()
	return c, nil
}

func (c *Coordinator) connect(ctx context.Context) (err error) {
	settings, address := c.config.Fleet, c.config.Fleet.Address
	var options []nats.Option
	if embeds(address) {
		c.server, err = embed(settings)
		if err != nil {
			return err
		}
		// In process, so that we need not be able to verify our own certificate.
		address, options = "nats://in-process", []nats.Option{nats.InProcessServer(c.server), func(o *nats.Options) error {
			o.Secure, o.TLSConfig, o.RootCAsCB = false, nil, nil
			return nil
		}}
	}
	c.conn, err = dial(ctx, address, settings.Name, false, c.Log, options...)
	if err != nil {
		return err
	}
	if c.server != nil {
		c.conn.storage = jetstream.MemoryStorage
	}
	if err := c.ownName(ctx); err != nil {
		return err
	}
	if _, err := c.conn.nats.Subscribe(c.conn.subject(statusSubject), c.onStatus); err != nil {
		return err
	}
	_ = c.conn.js.DeleteObjectStore(ctx, c.conn.bucketName()) // an earlier coordinator's, if there is one
	if err := c.conn.makeBucket(ctx); err != nil {
		return fmt.Errorf("the fleet at %s gives no object store; is JetStream on? %w", c.conn.where, err)
	}
	return c.store(ctx, setupObject(c.session), c.setup)
}

// store puts an object, and makes the object store anew if it is lost.
func (c *Coordinator) store(ctx context.Context, name string, data []byte) error {
	return c.conn.put(ctx, name, data, c.config.Rollout.OutageTimeout, func(ctx context.Context) {
		_ = c.conn.makeBucket(ctx) // the next attempt tells how it went
	})
}

// address is what workers join.
func (c *Coordinator) address() string {
	if c.server != nil {
		return c.server.url
	}
	return c.conn.where
}

func (c *Coordinator) joinFlags() string {
	if name := c.config.Fleet.Name; name != DefaultName {
		return c.address() + " --name " + name
	}
	return c.address()
}

// restoreStore makes the object store, and the setup in it, anew if they are lost.
func (c *Coordinator) restoreStore() {
	defer c.restoring.Store(false)
	// The workers go on asking for as long as this has not helped.
	if c.conn.makeBucket(c.life) == nil && c.conn.lacks(c.life, setupObject(c.session)) {
		_ = c.store(c.life, setupObject(c.session), c.setup)
	}
}

func (c *Coordinator) warn() {
	if strings.ContainsAny(strings.Join(c.config.Policy.URLs, "")+c.config.Embedder.URL+c.config.Judge.URL, "@?") {
		c.Log.Warn("a key in a server's address does not reach the workers; give it to them in MEMROLL_POLICY_KEY, MEMROLL_EMBEDDER_KEY or MEMROLL_JUDGE_KEY")
	}
	if c.server == nil || c.server.loopback {
		return
	}
	for _, address := range c.Spec.PolicyURLs {
		if u, err := url.Parse(address); err == nil && listen.IsLoopback(u.Hostname()) {
			c.Log.Warn(fmt.Sprintf("workers call the policy at %s, which on another machine is not this one", address))
		}
	}
}

// ping asks one worker, or with no id all, for a heartbeat now.
func (c *Coordinator) ping(id string) {
	subject := pingSubject
	if id != "" {
		subject += "." + id
	}
	_ = c.conn.nats.Publish(c.conn.subject(subject), nil) // one is due soon anyway
}

// awaitDrained waits until no worker has a request on a replica that the present
// view does not allow. A silent worker is waited for until it is given up.
func (c *Coordinator) awaitDrained(ctx context.Context, replica int) error {
	seq := c.Pool.View().Seq
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.mu.Await(ctx, func() bool {
		for _, w := range c.workers {
			// One that is not set up has no lease, and gets the view with its first.
			if r := w.last.Replicas; r != nil && (r.Seq < seq || !r.Drained[replica]) {
				return false
			}
		}
		return true
	})
}

// watchReplicas tells the workers of each change, and ends the run in an outage.
func (c *Coordinator) watchReplicas() {
	var view replicas.View
	for {
		var err error
		view, err = c.Pool.AwaitChange(c.life, view.Seq)
		if c.life.Err() != nil {
			return
		}
		if err != nil {
			c.mu.Change(func() { c.abort(err) })
			return
		}
		c.ping("")
	}
}

// Close leaves the fleet. If the run is finished the workers are told so;
// otherwise they wait for a coordinator to resume it.
func (c *Coordinator) Close(finished bool) {
	if c.server != nil {
		defer c.server.stop()
	}
	defer c.end()
	if c.conn == nil {
		return
	}
	c.mu.Change(func() { c.closed, c.finished = true, finished })
	// A last heartbeat tells each worker to stop sampling.
	c.ping("")
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	c.mu.Change(func() { _ = c.mu.Await(ctx, func() bool { return len(c.workers) == 0 }) })
	c.end()
	c.background.Wait()
	if c.server == nil && finished {
		ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
		defer cancel()
		_ = c.conn.js.DeleteObjectStore(ctx, c.conn.bucketName()) // else its objects expire
	}
	_ = c.conn.nats.FlushTimeout(time.Second)
	c.conn.nats.Close()
}

// ownName refuses a name for which another coordinator answers. One that is
// only frozen or cut off does not answer, so all announce themselves each
// second, and when it is back one of the two gives way.
func (c *Coordinator) ownName(ctx context.Context) error {
	if c.server != nil {
		return nil // no other can have its port
	}
	name := c.config.Fleet.Name
	if c.conn.ask(ctx, statusSubject, 2*time.Second, nil, &Status{}) == nil {
		return fault.Inputf("another run coordinates the fleet %q at %s; give this one its own fleet.name", name, c.conn.where)
	}
	own := owner{Session: c.session, Since: time.Now().UnixNano()}
	message, _ := json.Marshal(own)
	_, err := c.conn.nats.Subscribe(c.conn.subject(ownerSubject), func(m *nats.Msg) {
		var other owner
		if json.Unmarshal(m.Data, &other) == nil && (other.Since > own.Since || other.Since == own.Since && other.Session > own.Session) {
			c.mu.Change(func() {
				c.abort(fmt.Errorf("another run has taken over the fleet %q at %s; give each run its own fleet.name", name, c.conn.where))
			})
		}
	})
	c.background.Go(func() {
		for range notify.Ticks(c.life, time.Second) {
			_ = c.conn.nats.Publish(c.conn.subject(ownerSubject), message) // it is sent again
		}
	})
	return err
}
