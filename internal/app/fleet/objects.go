package fleet

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/memroll/memroll/internal/platform/notify"
	"github.com/memroll/memroll/internal/platform/outage"
)

const (
	// transferLimit bounds one attempt at moving one object.
	transferLimit = 2 * time.Minute
	// objectLife clears away what dead workers leave. Anything still needed is stored again.
	objectLife = time.Hour
)

func (c *connection) bucketName() string { return "memroll-" + c.name }

// makeBucket is the coordinator's, at the start and after the store is lost.
func (c *connection) makeBucket(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	_, err := c.js.CreateObjectStore(ctx, jetstream.ObjectStoreConfig{Bucket: c.bucketName(), TTL: objectLife, Storage: c.storage})
	if errors.Is(err, jetstream.ErrBucketExists) {
		return nil
	}
	return err
}

// withBucket makes one attempt at f, which ends early if the connection does.
func (c *connection) withBucket(ctx context.Context, f func(context.Context, jetstream.ObjectStore) error) error {
	ctx, cancel := context.WithTimeout(ctx, transferLimit)
	defer cancel()
	reconnects := c.nats.Stats().Reconnects
	go func() {
		defer cancel()
		for range notify.Ticks(ctx, 250*time.Millisecond) {
			if !c.nats.IsConnected() || c.nats.Stats().Reconnects != reconnects {
				return
			}
		}
	}()
	if c.bucket.Load() == nil {
		bucket, err := c.js.ObjectStore(ctx, c.bucketName())
		if err != nil {
			return err
		}
		c.bucket.Store(&bucket)
	}
	// A download heeds its deadline, but not its cancellation.
	finished := make(chan error, 1)
	go func() { finished <- f(ctx, *c.bucket.Load()) }()
	select {
	case err := <-finished:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// put stores an object, waiting up to limit for the store as for any server
// that is down. It calls onFailure after each attempt that fails.
func (c *connection) put(ctx context.Context, name string, data []byte, limit time.Duration, onFailure func(context.Context)) error {
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	var last error
	for n := 0; ; n++ {
		err := c.withBucket(limited, func(ctx context.Context, b jetstream.ObjectStore) error {
			_, err := b.PutBytes(ctx, name, data)
			return err
		})
		if err == nil {
			return nil
		}
		if limited.Err() == nil {
			last = err
			onFailure(limited)
		}
		if !outage.Pause(limited, min(n, 2)) {
			return cmp.Or[error](context.Cause(ctx), &outage.Error{Service: "the object store of the fleet at " + c.where, Waited: limit, Last: cmp.Or(last, err)})
		}
	}
}

// get fetches an object, checked against its digest. It waits out a lost
// connection, and gives up on an object that a live server does not deliver.
func (c *connection) get(ctx context.Context, name string) ([]byte, error) {
	for failures := 0; ; {
		var data []byte
		err := c.withBucket(ctx, func(ctx context.Context, b jetstream.ObjectStore) (err error) {
			data, err = b.GetBytes(ctx, name)
			return err
		})
		if err == nil {
			return data, nil
		}
		if c.nats.IsConnected() {
			failures++
		}
		if failures == 3 || errors.Is(err, jetstream.ErrObjectNotFound) || !outage.Pause(ctx, failures) {
			return nil, err
		}
	}
}

// lacks reports whether the store is known not to have an object.
func (c *connection) lacks(ctx context.Context, name string) bool {
	return errors.Is(c.withBucket(ctx, func(ctx context.Context, b jetstream.ObjectStore) error {
		_, err := b.GetInfo(ctx, name)
		return err
	}), jetstream.ErrObjectNotFound)
}

// remove deletes objects. One that stays behind expires.
func (c *connection) remove(ctx context.Context, names ...string) {
	for _, name := range names {
		_ = c.withBucket(ctx, func(ctx context.Context, b jetstream.ObjectStore) error { return b.Delete(ctx, name) })
	}
}
